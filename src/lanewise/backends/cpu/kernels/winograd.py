"""3x3 convolution by Winograd's method, which trades multiplications for additions.

A patch of (m + 2)^2 input pixels is transformed, each of its points is multiplied by a matrix of transformed
weights, and the products are transformed back into m^2 output pixels.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lanewise.backends.cpu.codegen.function import Span
from lanewise.backends.cpu.codegen.kernel import Access, Kernel
from lanewise.backends.cpu.codegen.values import Index, Value, minimum
from lanewise.backends.cpu.kernels.sink import Sink, Writer
from lanewise.backends.cpu.kernels.tile import Lookahead, Tile, emit_tile, panels, store_sums
from lanewise.backends.cpu.view import View
from lanewise.graph.arrays import FLOAT32, INT64, Array
from lanewise.graph.primitives import Window
from lanewise.graph.sizes import Dim, Shape, ceil_div, larger, product, round_up, smaller, typical

_STAGGER = 16
"""Floats added to a pitch, so that rows do not compete for one set of the cache."""


@dataclass(frozen=True)
class Transform:
    """F(m, 3), evaluated at 0, at each root and its negative, and at infinity."""

    roots: tuple[float, ...]

    @property
    def outputs(self) -> int:
        return 2 * len(self.roots)

    @property
    def points(self) -> int:
        return self.outputs + 2

    def patches(self, shape: Shape) -> tuple[Dim, Dim, Dim]:
        """How many patches cover a result of [images, height, width, ...], along each of those axes."""
        return shape[0], ceil_div(shape[1], self.outputs), ceil_div(shape[2], self.outputs)

    def weights(self, filters: Array) -> Array:
        """[outputs, channels, 3, 3] as [points^2, channels, outputs]."""
        finite = [0, *(sign * root for root in self.roots for sign in (1, -1))]
        rows = [np.array([1, a, a * a]) / math.prod(a - b for b in finite if b != a) for a in finite]
        matrix = np.array([*rows, [0, 0, 1]])
        taps = np.ascontiguousarray(filters.transpose(2, 3, 1, 0))
        return np.tensordot(np.kron(matrix, matrix).astype(np.float32), taps.reshape(9, *taps.shape[2:]), 1)

    def forward(self, pixels: Sequence[Value]) -> list[Value]:
        """A root and its negative share the even and the odd half of their polynomial."""
        points = [_combine(_vanishing(self.roots), pixels[::2])]
        for root in self.roots:
            others = _vanishing([other for other in self.roots if other != root])
            even, odd = _combine(others, pixels[2::2]), _combine(others, pixels[1::2])
            points += [_combine((root, 1), (odd, even)), _combine((-root, 1), (odd, even))]
        return [*points, _combine(_vanishing(self.roots), pixels[1::2])]

    def backward(self, points: Sequence[Value]) -> list[Value]:
        pairs = list(zip(points[1:-1:2], points[2:-1:2], strict=True))
        halves = [a + b for a, b in pairs], [a - b for a, b in pairs]
        ends = {0: [points[0]], self.outputs - 1: [points[-1]]}
        return [
            _combine([*(root**power for root in self.roots), 1], halves[power % 2] + ends.get(power, []))
            for power in range(self.outputs)
        ]


TRANSFORMS = Transform((1.0,)), Transform((0.625, 1.5))
"""These roots lose fewer digits than the usual 1 and 2, and cost the same where multiply-add is fused."""


@dataclass(frozen=True)
class Winograd:
    x: View
    """[images, height, width, channels]"""
    weights: View
    """[points^2, panels, channels, width]"""
    zeros: View
    """A pixel of padding."""
    sink: Sink
    """[images, height, width, outputs]"""
    windows: tuple[Window, ...]
    transform: Transform
    tile: Tile
    patches_per_item: Dim


def winograd(k: Kernel, job: Winograd) -> None:
    tile, points = job.tile, job.transform.points**2
    channels, outputs = job.x.shape[-1], job.sink.output.shape[-1]
    patches = product(job.transform.patches(job.sink.output.shape))
    # Each block of columns repeats the forward transform, so there are only as many as keep the threads busy.
    column_parts = larger(k.threads // ceil_div(patches, job.patches_per_item), 1)
    columns_per_item = smaller(round_up(ceil_div(outputs, column_parts), tile.width), round_up(outputs, tile.width))
    columns, block = k.share((outputs, columns_per_item), (patches, job.patches_per_item))
    height = round_up(job.patches_per_item, tile.rows)
    inputs = _planes(k, points, height, round_up(channels, k.lanes))
    products = _planes(k, points, height, columns_per_item)
    _forward(k, job, block, inputs)

    weights = k.access(job.weights)
    for point in k.loop(points):
        for column, counts in panels(k, tile, columns):
            panel = weights.at(point, column // tile.width)
            following = panel + k.size(job.weights.strides[1]), weights.at(point + 1, columns.start // tile.width)
            upcoming = k.choose(column + tile.width < columns.stop, *following)
            for row in k.loop(block.stop - block.start, tile.rows):
                starts = [inputs.at(point, row) + index * inputs.stride(1) for index in range(tile.rows)]
                lookahead = Lookahead.of(tile, upcoming, k.size(channels), row, tile.sharers(typical(height)))
                sums = emit_tile(k, tile, starts, panel, len(counts), [(k.size(channels), 1)], lookahead)
                store_sums(k, sums, products.at(point, row, column - columns.start), products.stride(1))

    _backward(k, job, block, columns, products)


def _planes(k: Kernel, points: int, rows: Dim, columns: Dim) -> Access:
    """Scratch of [points, rows, columns], with its rows and its planes staggered."""
    pitch = columns + _STAGGER if typical(columns) % 256 == 0 else columns
    planes = k.scratch(points, round_up(rows * pitch, 2 * _STAGGER) + _STAGGER)
    return Access(planes.base, [planes.runs[0], [(0, k.size(pitch))], [(0, 1)]])


def _corner(k: Kernel, job: Winograd, patch: Index) -> tuple[Index, Index, Index]:
    """The image, row and column of a patch's first output pixel."""
    _, down, across = map(k.size, job.transform.patches(job.sink.output.shape))
    step = job.transform.outputs
    return patch // across // down, patch // across % down * step, patch % across * step


def _forward(k: Kernel, job: Winograd, block: Span, inputs: Access) -> None:
    x, zeros, side = k.access(job.x), k.access(job.zeros), job.transform.points
    _, height, width, channels = map(k.size, job.x.shape)
    addresses = k.stack(INT64, side * side)
    halfway = k.stack(FLOAT32, side * side * k.lanes)
    for patch in k.loop(block):
        image, top, left = _corner(k, job, patch)
        for i, j in k.nest([side, side]):
            row, column = top + i - k.size(job.windows[0].before), left + j - k.size(job.windows[1].before)
            inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            (addresses + (i * side + j)).store(k.choose(inside, x.at(image, row, column), zeros.base).address())
        for channel, count in k.strips(channels, k.lanes):
            for j in range(side):
                pixels = [k.pointer((addresses + (i * side + j)).scalar(), FLOAT32) + channel for i in range(side)]
                for i, value in enumerate(job.transform.forward([pixel.load(count) for pixel in pixels])):
                    (halfway + (i * side + j) * k.lanes).store(value)
            corner = inputs.at(0, patch - block.start, channel)
            for i in range(side):
                line = [(halfway + (i * side + j) * k.lanes).load() for j in range(side)]
                for j, value in enumerate(job.transform.forward(line)):
                    (corner + (i * side + j) * inputs.stride(0)).store(value)


def _backward(k: Kernel, job: Winograd, block: Span, columns: Span, products: Access) -> None:
    writer, side, step = Writer(k, job.sink), job.transform.points, job.transform.outputs
    _, height, width, _ = map(k.size, job.sink.output.shape)
    halfway = k.stack(FLOAT32, step * side * k.lanes)
    for patch in k.loop(block):
        image, top, left = _corner(k, job, patch)
        for channel, count in k.strips(columns, k.lanes):
            corner = products.at(0, patch - block.start, channel - columns.start)
            for j in range(side):
                line = [(corner + (i * side + j) * products.stride(0)).load() for i in range(side)]
                for i, value in enumerate(job.transform.backward(line)):
                    (halfway + (i * side + j) * k.lanes).store(value)
            for row in k.loop(minimum(step, height - top)):
                line = [(halfway + row * side * k.lanes + j * k.lanes).load() for j in range(side)]
                # Pixels past the edge land on the last one, which is then stored over them.
                places = [(image, top + row, minimum(left + j, width - 1), channel) for j in range(step)]
                pixels = zip(places, job.transform.backward(line), strict=True)
                writer.store_all([(at, value, count) for at, value in pixels][::-1])


def _vanishing(roots: Sequence[float]) -> list[float]:
    """The coefficients, in x^2, of the monic polynomial that is 0 at each root and its negative."""
    coefficients: list[float] = np.polynomial.polynomial.polyfromroots([root**2 for root in roots]).tolist()
    return coefficients


def _combine(coefficients: Sequence[float], values: Sequence[Value]) -> Value:
    """The weighted sum of as many values as there are both."""
    *terms, (coefficient, value) = zip(coefficients, values, strict=False)
    total = value * coefficient
    for coefficient, value in reversed(terms):
        if abs(coefficient) == 1:
            total = total + value if coefficient > 0 else total - value
        else:
            total = value.multiply_add(coefficient, total)
    return total
