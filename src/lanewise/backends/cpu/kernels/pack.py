"""Packs a right-hand side that is only known at run time into the panels that tiles read."""

from functools import partial

from lanewise.backends.cpu.codegen.kernel import Kernel
from lanewise.backends.cpu.codegen.pointer import Pointer
from lanewise.backends.cpu.codegen.values import Index
from lanewise.backends.cpu.kernels.transpose import emit_transpose
from lanewise.backends.cpu.view import View
from lanewise.graph.sizes import same

_DEPTH_PER_ITEM = 32
_PANELS_PER_ITEM = 16


def pack(k: Kernel, b: View, packed: View) -> None:
    """From [batch..., depth..., columns] to [batch..., panels, depth, width]."""
    batch_axes, last, width = range(len(packed.shape) - 3), len(b.shape) - 1, int(packed.shape[-1])
    groups = [batch_axes, range(batch_axes.stop, last), [last]]
    source = k.access(b, groups)
    destination = k.access(packed, [batch_axes, [-3], [-2], [-1]])
    count, depth, columns = b.extents(groups)
    batches, levels, span = k.share((count, 1), (depth, _DEPTH_PER_ITEM), (columns, _PANELS_PER_ITEM * width))
    depth_runs = b.runs(groups[1])
    is_transposed = len(depth_runs) == 1 and same(depth_runs[0][1], 1) and not b.is_contiguous(last)

    def place(batch: Index, level: Index, column: Index) -> Pointer:
        return destination.at(batch, column // width, level, column % width)

    for batch in k.loop(batches):
        if is_transposed:
            emit_transpose(k, partial(source.at, batch), partial(place, batch), levels, span)
            continue
        for level in k.loop(levels):
            for column, lanes in k.strips(span, k.lanes):
                place(batch, level, column).store(source.load((batch, level, column), lanes))
