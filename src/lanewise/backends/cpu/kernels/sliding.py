"""A window that slides over each channel by itself: depthwise convolution, and pooling."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from lanewise.backends.cpu.codegen import functions
from lanewise.backends.cpu.codegen.function import Span
from lanewise.backends.cpu.codegen.kernel import Kernel
from lanewise.backends.cpu.codegen.pointer import Pointer
from lanewise.backends.cpu.codegen.values import Index, Value, maximum, minimum
from lanewise.backends.cpu.kernels.sink import Sink, Writer
from lanewise.backends.cpu.view import View
from lanewise.graph.arrays import FLOAT32, INT64
from lanewise.graph.primitives import Window
from lanewise.graph.sizes import Dim, ceil_div, is_fixed, larger, round_up, smaller, typical

_TAPS_PER_ITEM = 2**16
_MOST_UNROLLED_TAPS = 32
_MOST_EDGE_TILES = 4


@dataclass(frozen=True)
class Sliding:
    x: View
    """[images, height, width, channels]"""
    sink: Sink
    windows: tuple[Window, ...]
    kind: Literal["max", "sum"]
    weights: View | None = None
    """[vectors of channels, height, width, lanes], to multiply each tap of a sum by."""


@dataclass(frozen=True)
class _Stretch:
    """Neighbouring output pixels of a row, computed together so that each input is loaded once."""

    start: Index
    pixels: int
    columns: range | None
    """The input columns inside the picture, from the first window's left. None if only known at run time."""


def slide(k: Kernel, job: Sliding) -> None:
    down, across = job.windows
    x, writer = k.access(job.x), Writer(k, job.sink)
    weights = k.access(job.weights) if job.weights else None
    images, height, width, channels = job.sink.output.shape
    blocks = k.share_evenly([images, height], ceil_div(_TAPS_PER_ITEM, width * channels * down.size * across.size))
    initial = k.constant(-math.inf if job.kind == "max" else 0, FLOAT32, k.lanes)

    def weight_at(filters: Pointer | None, tap: Index) -> Value | None:
        return (filters + tap * k.lanes).load() if filters else None

    def meet(total: Value, pixel: Value, weight: Value | None) -> Value:
        if weight is not None:
            return pixel.multiply_add(weight, total)
        return functions.larger(total, pixel) if job.kind == "max" else total + pixel

    for image, row in k.nest(blocks):
        top = row * down.stride - k.size(down.before)
        rows = _taps_inside(down, top, k.size(job.x.shape[1]))
        for stretch in _stretches(k, job):
            left = stretch.start * across.stride - k.size(across.before)
            for channel, count in k.strips(k.size(channels), k.lanes):
                totals = [k.variable(initial) for _ in range(stretch.pixels)]
                for i in k.loop(rows):
                    line = x.at(image, top + i * down.dilation, left, channel)
                    filters = weights.at(channel // k.lanes, i) if weights else None
                    if stretch.columns is None:
                        for j in k.loop(_taps_inside(across, left, k.size(job.x.shape[2]))):
                            pixel = (line + j * across.dilation * x.stride(2)).load(count)
                            totals[0].set(meet(totals[0].value, pixel, weight_at(filters, j)))
                        continue
                    taps = [weight_at(filters, j) for j in range(across.size)]
                    for column, uses in _uses(across, stretch.pixels, stretch.columns).items():
                        pixel = (line + column * x.stride(2)).load(count)
                        for index, j in uses:
                            totals[index].set(meet(totals[index].value, pixel, taps[j]))
                places = [(image, row, stretch.start + index, channel) for index in range(stretch.pixels)]
                writer.store_all([(at, total.value, count) for at, total in zip(places, totals, strict=True)])


def _taps_inside(window: Window, origin: Index, length: Index) -> Span:
    first = (maximum(-origin, 0) + window.dilation - 1) // window.dilation
    stop = (maximum(length - origin, 0) + window.dilation - 1) // window.dilation
    return Span(first, minimum(stop, window.size), window.size)


def _uses(window: Window, pixels: int, columns: range) -> dict[int, list[tuple[int, int]]]:
    """For each input column, the (pixel, tap) pairs that read it."""
    uses: dict[int, list[tuple[int, int]]] = {}
    for pixel in range(pixels):
        for tap in range(window.size):
            if (column := pixel * window.stride + tap * window.dilation) in columns:
                uses.setdefault(column, []).append((pixel, tap))
    return dict(sorted(uses.items()))


def _stretches(k: Kernel, job: Sliding) -> Iterator[_Stretch]:
    """Covers a row of the output. Its edges get code of their own if the width is fixed."""
    window, length, width = job.windows[1], job.x.shape[2], job.sink.output.shape[2]
    most = k.target.registers // 2
    pixels = math.ceil(typical(width) / math.ceil(typical(width) / most))
    # The windows of the output pixels from `first` up to `stop` lie wholly inside the picture.
    first: Dim = smaller(ceil_div(window.before, window.stride), width)
    stop = smaller(larger((length + window.before - window.span) // window.stride + 1, first), width)
    whole = range((pixels - 1) * window.stride + window.span)
    if window.size > _MOST_UNROLLED_TAPS:
        yield from (_Stretch(start, 1, None) for start in k.loop(k.size(width)))
    elif is_fixed((window, length)) and first + width - stop <= _MOST_EDGE_TILES * pixels:
        inner = range(int(round_up(first, pixels)), int(stop) - pixels + 1, pixels)
        after = inner.start + len(inner) * pixels
        for start in (*range(0, min(inner.start, int(width)), pixels), *range(after, int(width), pixels)):
            left = start * window.stride - int(window.before)
            yield _Stretch(start, min(pixels, int(width) - start), range(-left, int(length) - left))
        yield from (_Stretch(at, pixels, whole) for at in k.loop(Span(inner.start, after, 0), pixels))
    else:
        # The last stretch overlaps the one before it. With no room for one, every pixel goes singly.
        begin = k.size(first)
        end = k.size(first + (stop - first) * smaller((stop - first) // pixels, 1))
        for at in k.loop(Span(begin, end, 0), pixels):
            yield _Stretch(minimum(at, end - pixels), pixels, whole)
        for single in k.loop(k.size(width) - (end - begin)):
            yield _Stretch(single + (end - begin) * (k.index(single) >= begin).cast(INT64), 1, None)
