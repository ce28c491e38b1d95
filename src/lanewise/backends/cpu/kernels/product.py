"""The matrix product, which is also the direct convolution.

A's rows and its depth may each span several strided axes. For a convolution the rows are the output pixels,
and the depth is the filter's taps and channels.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lanewise.backends.cpu.codegen.function import Span
from lanewise.backends.cpu.codegen.kernel import Access, Kernel
from lanewise.backends.cpu.codegen.pointer import Pointer
from lanewise.backends.cpu.codegen.values import Index, minimum
from lanewise.backends.cpu.kernels.sink import Sink, Writer
from lanewise.backends.cpu.kernels.slim import SlimTile, emit_slim_tile
from lanewise.backends.cpu.kernels.tile import LINE, Lookahead, Sums, Tile, added_if, emit_tile, panels, store_sums
from lanewise.backends.cpu.view import View
from lanewise.graph.sizes import Dim, ceil_div, larger, product, round_up, same, smaller, typical

_ROWS_PER_ITEM = 96
_COLUMNS_PER_ITEM = 256
_DEPTH_PER_PASS = 768
_NEARBY_WEIGHTS = 4096
"""So many floats of B stay in the first-level cache while all of A passes by."""
_LEAST_ITEM_WORK = 2**16
_ITEMS_PER_THREAD = 4


@dataclass(frozen=True)
class Product:
    a: View
    """[batch..., rows..., depth...], with the first element of each of the dot's words"""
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
    blocks = _Blocks.of(job, k.threads)
    batches, rows, columns = blocks.share(k)
    item = _Item(k, job, blocks, (rows, columns), None, None)
    for batch in k.loop(batches):
        item.compute(batch)


@dataclass(frozen=True)
class Part:
    """Some rows of one matrix of the batch, for a kernel that keeps an operand or the result to itself."""

    batch: Index
    rows: Span
    most_rows: Dim
    a: Access | None = None
    """[rows, depth], in place of the product's own."""
    output: Access | None = None
    """[rows, columns], likewise."""


def emit_product(k: Kernel, job: Product, part: Part) -> None:
    (batches, rows, _), columns, tile = job.a.extents(job.axes), job.sink.output.shape[-1], job.tile
    height, width = round_up(part.most_rows, tile.rows), round_up(columns, tile.width)
    blocks = _Blocks((batches, rows, columns), 1, height, width, columns_first=False)
    a, output = (each and each.for_any_batch() for each in (part.a, part.output))
    _Item(k, job, blocks, (part.rows, Span.whole(k.size(columns))), a, output).compute(part.batch)


@dataclass(frozen=True)
class _Spot:
    """Where a tile lies in the result, and how many lanes each of its vectors has."""

    batch: Index
    row: Index
    column: Index
    counts: list[Index]


class _Item:
    """One work item: a block of the result, computed in passes over the depth."""

    def __init__(
        self,
        k: Kernel,
        job: Product,
        blocks: _Blocks,
        spans: Sequence[Span],
        a: Access | None,
        output: Access | None,
    ) -> None:
        self._k, self._job, self._tile, (self._rows, self._columns) = k, job, job.tile, spans
        batch_axes, row_axes, depth_axes = job.axes
        self._a = a or k.access(job.a, [batch_axes, row_axes])
        self._b = k.access(job.b, [batch_axes, [-3], [-2]])
        self._writer = Writer(k, job.sink, [batch_axes, row_axes, [-1]], output)
        (length, stride), *inner = job.a.runs(depth_axes) or [(1, 1)]
        inner_depth = product(size for size, _ in inner)
        per_pass = _per_pass(length, inner_depth)
        self._length, self._stride, self._per_pass = map(k.size, (length, stride, per_pass))
        self._inner, self._inner_depth = [(k.size(size), k.size(step)) for size, step in inner], k.size(inner_depth)
        self._partial_sums = (
            None if same(per_pass, length) else k.scratch(blocks.rows, blocks.columns, dtype=job.tile.dot.total)
        )
        self._weights_are_near = typical(job.b.shape[-2] * job.sink.output.shape[-1]) <= _NEARBY_WEIGHTS
        self._sharers = job.tile.sharers(typical(blocks.rows))

    def compute(self, batch: Index) -> None:
        for depth in self._passes():
            for spot in self._tiles(batch):
                for sums in self._complete(spot, depth, self._multiply(spot, depth)):
                    self._store(spot, sums)

    def _passes(self) -> Iterator[Span]:
        """Parts of the outermost depth axis."""
        if not self._partial_sums:
            yield Span.whole(self._length)
            return
        for start in self._k.loop(self._length, self._per_pass):
            yield Span(start, minimum(start + self._per_pass, self._length), self._length)

    def _tiles(self, batch: Index) -> Iterator[_Spot]:
        k, tile, rows, columns = self._k, self._tile, self._rows, self._columns
        if self._weights_are_near:
            return (
                _Spot(batch, row, *panel) for row in k.loop(rows, tile.rows) for panel in panels(k, tile, columns)
            )
        return (_Spot(batch, row, *panel) for panel in panels(k, tile, columns) for row in k.loop(rows, tile.rows))

    def _multiply(self, spot: _Spot, depth: Span) -> Sums:
        tile = self._tile
        rows = [self._a.at(spot.batch, self._row(spot, i)) + depth.start * self._stride for i in range(tile.rows)]
        panel = self._b.at(spot.batch, spot.column // tile.width, depth.start * self._inner_depth)
        runs = [(depth.stop - depth.start, self._stride), *self._inner]
        if isinstance(tile, SlimTile):
            return emit_slim_tile(self._k, tile, rows, panel, runs)
        # A panel that only one tile reads is one plain stream, which the processor fetches best by itself.
        lookahead = None if self._weights_are_near or self._sharers == 1 else self._lookahead(spot, depth, panel)
        return emit_tile(self._k, tile, rows, panel, len(spot.counts), runs, lookahead)

    def _complete(self, spot: _Spot, depth: Span, sums: Sums) -> Iterator[Sums]:
        """Add the earlier passes' sums. Yield the totals after the last pass, and save them after any other."""
        if not self._partial_sums:
            yield sums
            return
        k, saved = self._k, self._partial_sums
        corner = saved.at(spot.row - self._rows.start, spot.column - self._columns.start)
        begun, unfinished = k.index(depth.start) > 0, k.index(depth.stop) < self._length
        totals = added_if(begun, sums, corner, saved.stride(0))
        with k.when(unfinished):
            store_sums(k, totals, corner, saved.stride(0))
        with k.when(~unfinished):
            yield totals

    def _store(self, spot: _Spot, sums: Sums) -> None:
        self._writer.store_all(
            [
                ((spot.batch, self._row(spot, position), spot.column + index * self._k.lanes), value, count)
                for position, vectors in enumerate(sums)
                for index, (value, count) in enumerate(zip(vectors, spot.counts, strict=True))
            ]
        )

    def _row(self, spot: _Spot, position: Index) -> Index:
        """A row of a tile. The last tile repeats some rows, so that it needs no code of its own."""
        if isinstance(self._rows.size, int):
            return minimum(spot.row, self._rows.stop - self._tile.rows) + position
        return minimum(spot.row + position, self._rows.stop - 1)

    def _lookahead(self, spot: _Spot, depth: Span, panel: Pointer) -> Lookahead:
        k, tile, columns = self._k, self._tile, self._columns
        upcoming = panel + k.size(self._job.b.strides[-3])
        if self._partial_sums:
            next_pass = self._b.at(spot.batch, columns.start // tile.width, depth.stop * self._inner_depth)
            upcoming = k.choose(spot.column + tile.width < columns.stop, upcoming, next_pass)
        steps = (depth.stop - depth.start) * self._inner_depth
        return Lookahead.of(tile, upcoming, steps, spot.row - self._rows.start, self._sharers)


def _per_pass(length: Dim, inner_depth: Dim) -> Dim:
    """How much of the outermost depth axis one pass covers, so that its parts of A and B stay in cache."""
    passes = smaller(ceil_div(length * inner_depth, _DEPTH_PER_PASS), length)
    return smaller(round_up(ceil_div(length, passes), LINE if same(inner_depth, 1) else 1), length)


@dataclass(frozen=True)
class _Blocks:
    """How the result is cut into work items."""

    sizes: tuple[Dim, Dim, Dim]
    batches: Dim
    rows: Dim
    columns: Dim
    columns_first: bool
    """Threads divide the larger of the weights and the activations between them: the columns, or the rows."""

    @staticmethod
    def of(job: Product, threads: int) -> _Blocks:
        tile, columns = job.tile, job.sink.output.shape[-1]
        batches, rows, depth = job.a.extents(job.axes)
        work = rows * depth * columns
        wanted = smaller(ceil_div(work, _LEAST_ITEM_WORK), ceil_div(_ITEMS_PER_THREAD * threads, batches))
        row_parts, column_parts = ceil_div(rows, _ROWS_PER_ITEM), ceil_div(columns, _COLUMNS_PER_ITEM)
        columns_first = typical(depth * columns) > typical(rows * (depth + columns))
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
