"""An expression over strided views. With the identity as its expression, it is the strided copy."""

from lanewise.backends.cpu.codegen.kernel import Kernel
from lanewise.backends.cpu.kernels.sink import Sink, Writer
from lanewise.backends.cpu.view import merged_axes

ELEMENTS_PER_ITEM = 8192


def elementwise(k: Kernel, sink: Sink) -> None:
    groups = merged_axes(sink.views, sink.output.order)
    writer = Writer(k, sink, groups)
    *outer, inner = k.share_evenly(sink.output.extents(groups), ELEMENTS_PER_ITEM, k.lanes)
    for position in k.nest(outer):
        for start, count in k.strips(inner, k.lanes):
            writer.store((*position, start), None, count)
