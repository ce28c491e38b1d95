"""The register tile at the heart of every matrix product and convolution."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from lanewise.backends.cpu.codegen.dots import FLOATS, Dot
from lanewise.backends.cpu.codegen.function import Span, Variable
from lanewise.backends.cpu.codegen.kernel import Kernel
from lanewise.backends.cpu.codegen.pointer import Pointer
from lanewise.backends.cpu.codegen.target import Target
from lanewise.backends.cpu.codegen.values import Index, Value
from lanewise.graph.arrays import Array

Sums: TypeAlias = list[list[Value]]
"""A tile's vectors, row by row."""

_UNROLL = 4
LINE = 16
"""Floats in a cache line."""
_PORTS = 2
_FLOATS_PER_CYCLE = 6
"""What the second-level cache sustains."""
_MOST_ROWS = 12


@dataclass(frozen=True)
class Tile:
    """`rows` by `vectors` sums, each in a register. B is packed in panels of `width` columns.

    A step of the depth is one word of the `dot`.
    """

    rows: int
    vectors: int
    lanes: int
    dot: Dot = FLOATS

    @property
    def width(self) -> int:
        return self.vectors * self.lanes

    def cycles(self, rows: int, columns: int) -> float:
        """The cost of one step of depth over a result of this size."""
        panels, rest = divmod(math.ceil(columns / self.lanes), self.vectors)
        return math.ceil(rows / self.rows) * (panels * self._step(self.vectors) + (rest and self._step(rest)))

    def sharers(self, rows: int) -> int:
        """How many of the tiles down `rows` share the fetching of the next panel: a power of two."""
        return math.gcd(1 << max(rows // self.rows, 1).bit_length() - 1, self.width)

    def _step(self, vectors: int) -> float:
        """Bound by multiply-adds, loads, latency or the flow of B. Loads cost a little even when hidden."""
        loads, flow = self.rows + vectors, vectors * self.lanes / _FLOATS_PER_CYCLE
        arithmetic = self.rows * vectors * self.dot.cost / _PORTS
        return max(arithmetic, loads / _PORTS, self.dot.latency, flow) + loads / 16


def choose_tile(target: Target, rows: int, columns: int, most_rows: int = _MOST_ROWS, dot: Dot = FLOATS) -> Tile:
    tiles = (
        Tile(height, vectors, target.lanes, dot)
        for height in range(1, min(rows, most_rows) + 1)
        for vectors in range(1, min(math.ceil(columns / target.lanes), 4 if height > 2 else 8) + 1)
        if height * vectors + (vectors if height > 1 else 0) + 1 + dot.spare <= target.registers
    )
    return min(tiles, key=lambda tile: tile.cycles(rows, columns))


def pack_panels(b: Array, width: int) -> Array:
    """[..., depth, columns] as [..., panels, depth, width], in the order that tiles read it."""
    *batch, depth, columns = b.shape
    if columns % width:
        b = np.pad(b, [(0, 0)] * (b.ndim - 1) + [(0, -columns % width)])
    return b.reshape(*batch, depth, -1, width).swapaxes(-3, -2)


def pack_words(b: Array, tile: Tile) -> Array:
    """`pack_panels` of a matrix whose depth is a whole number of the words of the tile's dot."""
    *batch, _, columns = b.shape
    neighbours = b.reshape(*batch, -1, tile.dot.count, columns).swapaxes(-1, -2)
    words = b if tile.dot.count == 1 else np.ascontiguousarray(neighbours).view(tile.dot.word)[..., 0]
    return pack_panels(words, tile.width)


def panels(k: Kernel, tile: Tile, columns: Span) -> Iterator[tuple[Index, list[Index]]]:
    """Each panel's first column, and how many lanes each of its vectors has."""
    for column, count in k.strips(columns, tile.width):
        if isinstance(count, int):
            yield column, [min(count - start, k.lanes) for start in range(0, count, k.lanes)]
            continue
        for whole in range(tile.vectors):
            with k.when(((count - 1) // k.lanes).equals(whole)):
                yield column, [*[k.lanes] * whole, count - whole * k.lanes]


@dataclass(frozen=True)
class Lookahead:
    """The share of the next panel that a tile fetches while it works: 1 / `parts` of it, from `start`."""

    start: Pointer
    parts: int

    @staticmethod
    def of(tile: Tile, panel: Pointer, depth: Index, row: Index, parts: int) -> Lookahead:
        """The share of the tile at `row` in a panel of this depth."""
        return Lookahead(panel + row // tile.rows % parts * depth * (tile.width // parts), parts)


def emit_tile(
    k: Kernel,
    tile: Tile,
    rows: Sequence[Pointer],
    panel: Pointer,
    vectors: int,
    depth: Sequence[tuple[Index, Index]],
    lookahead: Lookahead | None,
) -> Sums:
    """Multiply rows of A by a panel of B. `depth` gives the (size, stride) of each axis that A is summed over."""
    sums = [[k.variable(k.constant(0, tile.dot.total, k.lanes)) for _ in range(vectors)] for _ in rows]
    for level, steps in _runs_of_steps(k, depth, 0, 0):
        if lookahead:
            fetched = tile.width // lookahead.parts
            for line in range(0, len(steps) * fetched, LINE):
                (lookahead.start + level * fetched + line).prefetch()
        totals = [[total.value for total in row] for row in sums]
        for step, (base, offset) in enumerate(steps):
            b = [(panel + level * tile.width + (step * tile.width + v * k.lanes)).load() for v in range(vectors)]
            for index, row in enumerate(rows):
                a = (row + base + offset).cast(tile.dot.word).broadcast()
                totals[index] = [tile.dot.add(a, *pair) for pair in zip(b, totals[index], strict=True)]
        _assign(sums, totals)
    return [[total.value for total in row] for row in sums]


def store_sums(k: Kernel, sums: Sums, corner: Pointer, pitch: Index) -> None:
    for row, vectors in enumerate(sums):
        for index, value in enumerate(vectors):
            (corner + row * pitch + index * k.lanes).store(value)


def _assign(variables: list[list[Variable]], values: Sums) -> None:
    for row, new in zip(variables, values, strict=True):
        for variable, value in zip(row, new, strict=True):
            variable.set(value)


def _runs_of_steps(
    k: Kernel, depth: Sequence[tuple[Index, Index]], level: Index, base: Index
) -> Iterator[tuple[Index, list[tuple[Index, Index]]]]:
    """Loops over the depth. Each body is a few steps: the first one's number, and each one's place in A."""
    (size, stride), *inner = depth
    offsets = _unrolled(inner)
    if offsets is None:
        for position in k.loop(size):
            yield from _runs_of_steps(k, inner, level * size + position, base + position * stride)
        return
    for start, count in k.strips(size, max(_UNROLL // len(offsets), 1)):
        singles = [(start, count)] if isinstance(count, int) else ((start + i, 1) for i in k.loop(count))
        for first, length in singles:
            steps = [(base + first * stride, i * stride + offset) for i in range(length) for offset in offsets]
            yield (level * size + first) * len(offsets), steps


def _unrolled(depth: Sequence[tuple[Index, Index]]) -> list[Index] | None:
    """The offset of every step of these axes, if they are fixed and few."""
    offsets: list[Index] = [0]
    for size, stride in depth:
        if not isinstance(size, int) or len(offsets) * size > 3 * _UNROLL:
            return None
        offsets = [offset + position * stride for offset in offsets for position in range(size)]
    return offsets
