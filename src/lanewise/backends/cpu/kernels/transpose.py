"""The strided copy whose source and destination run along different axes, turned in registers."""

from collections.abc import Callable
from functools import partial

from lanewise.backends.cpu.codegen.function import Span
from lanewise.backends.cpu.codegen.kernel import Kernel
from lanewise.backends.cpu.codegen.pointer import Pointer
from lanewise.backends.cpu.codegen.values import Index, Value, minimum
from lanewise.backends.cpu.kernels.elementwise import ELEMENTS_PER_ITEM
from lanewise.backends.cpu.view import View, merged_axes
from lanewise.graph.sizes import Dim, ceil_div, larger, round_up, smaller

_ROWS_PER_ITEM = 64


def transpose(k: Kernel, source: View, destination: View) -> None:
    """Each view is contiguous along an axis that the other is not."""
    *others, columns = merged_axes([source, destination], destination.order)
    [rows] = [axes for axes in others if source.order[-1] in axes]
    others.remove(rows)
    groups = [*others, rows, columns]
    reader, writer = k.access(source, groups), k.access(destination, groups)
    *outer_sizes, height, width = source.extents(groups)
    row_block = smaller(height, larger(round_up(ceil_div(ELEMENTS_PER_ITEM, width), k.lanes), _ROWS_PER_ITEM))
    column_block = smaller(width, round_up(ceil_div(ELEMENTS_PER_ITEM, row_block), k.lanes))
    outer: list[tuple[Dim, Dim]] = [(size, 1) for size in outer_sizes]
    if outer:
        outer[-1] = outer_sizes[-1], ceil_div(ELEMENTS_PER_ITEM, row_block * column_block)
    *outer_spans, row_span, column_span = k.share(*outer, (height, row_block), (width, column_block))
    for at in k.nest(outer_spans):
        emit_transpose(k, partial(reader.at, *at), partial(writer.at, *at), row_span, column_span)


def emit_transpose(
    k: Kernel,
    source: Callable[[Index, Index], Pointer],
    destination: Callable[[Index, Index], Pointer],
    rows: Span,
    columns: Span,
) -> None:
    """Copy each (row, column), from a source contiguous down its rows to a destination contiguous across."""
    for row, height in k.strips(rows, k.lanes):
        for column, width in k.strips(columns, k.lanes):
            # Where a tile is cut short, its last line stands in for the missing ones.
            read = [source(row, column + minimum(i, width - 1)).load(height) for i in _lines(k, width)]
            turned = _turned(read + read[-1:] * (k.lanes - len(read)))
            for i in reversed(_lines(k, height)):
                destination(row + minimum(i, height - 1), column).store(turned[i], width)


def _lines(k: Kernel, count: Index) -> range:
    return range(count if isinstance(count, int) else k.lanes)


def _turned(vectors: list[Value]) -> list[Value]:
    """Transpose a square by swapping its off-diagonal blocks, at every size of block."""
    lanes = len(vectors)
    for block in (1 << bit for bit in range(lanes.bit_length() - 1)):
        low = [lanes + lane - block if lane & block else lane for lane in range(lanes)]
        high = [pick + block for pick in low]
        vectors = [
            vectors[line & ~block].shuffle(high if line & block else low, vectors[line | block])
            for line in range(lanes)
        ]
    return vectors
