"""The matrix product, which is also the direct convolution.

A's rows and its depth may each span several strided axes. For a convolution the rows are the output pixels,
and the depth is the filter's taps and channels.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from lanewise.backends.cpu.codegen.function import Span
from lanewise.backends.cpu.codegen.kernel import Kernel
from lanewise.backends.cpu.codegen.values import Index, Value, minimum
from lanewise.backends.cpu.kernels.sink import Sink, Writer
from lanewise.backends.cpu.kernels.tile import UNROLL, Lookahead, Tile, emit_tile, panels
from lanewise.backends.cpu.view import View
from lanewise.graph.arrays import FLOAT32
from lanewise.graph.sizes import Dim, ceil_div, larger, product, round_up, same, smaller, typical

_ROWS_PER_ITEM = 96
_COLUMNS_PER_ITEM = 256
_DEPTH_PER_PASS = 512
_NEARBY_WEIGHTS = 4096
"""So many floats of B stay in the first-level cache while all of A passes by."""
_LEAST_ITEM_WORK = 2**16
_ITEMS_PER_THREAD = 4


@dataclass(frozen=True)
class Product:
    a: View
    """[batch..., rows..., depth...]"""
    b: View
    """[batch..., panels, depth, width]"""
    sink: Sink
    """[batch..., rows..., columns]"""
    tile: Tile

    @property
    def axes(self) -> tuple[range, range, range]:
        """The batch, row and depth axes of A."""
        batch, outer = len(self.b.shape) - 3, len(self.sink.output.shape) - 1
        return range(batch), range(batch, outer), range(outer, len(self.a.shape))


def multiply(k: Kernel, job: Product) -> None:
    tile, (batch_axes, row_axes, depth_axes) = job.tile, job.axes
    last = len(batch_axes)
    a = k.access(job.a, [batch_axes, row_axes])
    b = k.access(job.b, [batch_axes, [last], [last + 1]])
    writer = Writer(k, job.sink, [batch_axes, row_axes, [row_axes.stop]])
    (length, stride), *inner = job.a.runs(depth_axes) or [(1, 1)]
    inner_depth, inner_runs = product(size for size, _ in inner), [(k.size(n), k.size(step)) for n, step in inner]
    per_pass = _per_pass(length, inner_depth)
    blocks = _Blocks.of(job, k.threads)
    batches, rows, columns = blocks.share(k)
    partial_sums = None if same(per_pass, length) else k.scratch(blocks.rows, blocks.columns)
    nearby = typical(job.b.shape[-2] * job.sink.output.shape[-1]) <= _NEARBY_WEIGHTS
    parts = tile.sharers(typical(blocks.rows))

    def store(at: tuple[Index, Index, Index], counts: list[Index], sums: list[list[Value]]) -> None:
        batch, row, column = at
        for position, vectors in _rows_of_sums(k, sums, job.sink.is_long):
            for index, (value, count) in enumerate(zip(vectors, counts, strict=True)):
                writer.store((batch, _row(rows, tile, row, position), column + index * k.lanes), value, count)

    for batch in k.loop(batches):
        for first in k.loop(k.size(length), k.size(per_pass)):
            steps = k.size(length) if partial_sums is None else minimum(k.size(per_pass), k.size(length) - first)
            for row, column, counts in _tiles(k, tile, rows, columns, nearby):
                level = first * k.size(inner_depth)
                starts = [a.at(batch, _row(rows, tile, row, i)) + first * k.size(stride) for i in range(tile.rows)]
                panel = b.at(batch, column // tile.width, level)
                share = (
                    (row - rows.start) // tile.rows % parts * (steps * k.size(inner_depth) * (tile.width // parts))
                )
                upcoming = panel + k.size(job.b.strides[-3])
                if partial_sums:
                    wrapped = b.at(batch, columns.start // tile.width, level + steps * k.size(inner_depth))
                    upcoming = k.choose(column + tile.width < columns.stop, upcoming, wrapped)
                lookahead = None if nearby else Lookahead(upcoming + share, parts)
                sums = emit_tile(
                    k, tile, starts, panel, len(counts), [(steps, k.size(stride)), *inner_runs], lookahead
                )
                if partial_sums is None:
                    store((batch, row, column), counts, sums)
                    continue
                saved = [
                    [
                        partial_sums.at(row - rows.start + i, column - columns.start + v * k.lanes)
                        for v in range(len(counts))
                    ]
                    for i in range(tile.rows)
                ]
                begun = k.index(first) > 0
                sums = [
                    [begun.select(value + slot.load(), value) for value, slot in zip(*pair, strict=True)]
                    for pair in zip(sums, saved, strict=True)
                ]
                unfinished = k.index(first + steps) < k.size(length)
                with k.when(unfinished):
                    for pair in zip(sums, saved, strict=True):
                        for value, slot in zip(*pair, strict=True):
                            slot.store(value)
                with k.when(~unfinished):
                    store((batch, row, column), counts, sums)


def _per_pass(length: Dim, inner_depth: Dim) -> Dim:
    """How much of the outermost depth axis one pass covers, so that its parts of A and B stay in cache."""
    passes = smaller(ceil_div(length * inner_depth, _DEPTH_PER_PASS + _DEPTH_PER_PASS // 2), length)
    return smaller(round_up(ceil_div(length, passes), 4 * UNROLL if same(inner_depth, 1) else 1), length)


def _row(rows: Span, tile: Tile, start: Index, position: Index) -> Index:
    """A row of the tile at `start`. The last tile repeats some rows, so that it needs no code of its own."""
    if isinstance(rows.size, int):
        return (minimum(start, rows.size - tile.rows) if rows.size % tile.rows else start) + position
    return minimum(start + position, rows.size - 1)


def _tiles(
    k: Kernel, tile: Tile, rows: Span, columns: Span, by_rows: bool
) -> Iterator[tuple[Index, Index, list[Index]]]:
    if by_rows:
        return ((row, *panel) for row in k.loop(rows, tile.rows) for panel in panels(k, tile, columns))
    return ((row, *panel) for panel in panels(k, tile, columns) for row in k.loop(rows, tile.rows))


def _rows_of_sums(k: Kernel, sums: list[list[Value]], as_loop: bool) -> Iterator[tuple[Index, list[Value]]]:
    if not as_loop:
        yield from enumerate(sums)
        return
    vectors = len(sums[0])
    spilled = k.stack(FLOAT32, len(sums) * vectors * k.lanes)
    for index, value in enumerate(value for row in sums for value in row):
        (spilled + index * k.lanes).store(value)
    for row in k.loop(len(sums)):
        yield row, [(spilled + (row * vectors + index) * k.lanes).load() for index in range(vectors)]


@dataclass(frozen=True)
class _Blocks:
    """How the result is cut into work items."""

    sizes: tuple[Dim, Dim, Dim]
    batches: Dim
    rows: Dim
    columns: Dim
    columns_first: bool
    """Whether threads divide the columns, and so the weights, between them, rather than the rows."""

    @staticmethod
    def of(job: Product, threads: int) -> _Blocks:
        tile, columns = job.tile, job.sink.output.shape[-1]
        batches, rows, depth = job.a.extents(job.axes)
        work = rows * depth * columns
        wanted = smaller(ceil_div(work, _LEAST_ITEM_WORK), ceil_div(_ITEMS_PER_THREAD * threads, batches))
        row_parts, column_parts = ceil_div(rows, _ROWS_PER_ITEM), ceil_div(columns, _COLUMNS_PER_ITEM)
        columns_first = typical(columns) > typical(rows)
        if threads > 1 and columns_first:
            column_parts = larger(column_parts, ceil_div(wanted, row_parts))
        elif threads > 1:
            row_parts = larger(row_parts, ceil_div(wanted, column_parts))
        return _Blocks(
            (batches, rows, columns),
            ceil_div(_LEAST_ITEM_WORK, work),
            round_up(ceil_div(rows, row_parts), tile.rows),
            round_up(ceil_div(columns, column_parts), tile.width),
            columns_first,
        )

    def share(self, k: Kernel) -> tuple[Span, Span, Span]:
        axes = list(zip(self.sizes, (self.batches, self.rows, self.columns), strict=True))
        if self.columns_first:
            batches, columns, rows = k.share(axes[0], axes[2], axes[1])
        else:
            batches, rows, columns = k.share(*axes)
        return batches, rows, columns
