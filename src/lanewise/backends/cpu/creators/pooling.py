"""Pooling by windows and by boxes."""

from lanewise.backends.cpu.creators.support import unless_float32
from lanewise.backends.cpu.kernels.roi_pool import roi_pool
from lanewise.backends.cpu.kernels.sliding import Sliding, slide
from lanewise.backends.cpu.lowering import CHANNELS_LAST, Lowering, creators
from lanewise.graph.graph import Node
from lanewise.graph.primitives import Pool, RoiPool


def _decline_pool(node: Node) -> str | None:
    return unless_float32(node) if node.output.rank == 4 else "no kernel for pooling over more than two axes"


@creators.register(Pool, _decline_pool)
def create_pool(lowering: Lowering, node: Node, pool: Pool) -> None:
    x = lowering.contiguous(lowering.view(node.inputs[0]), CHANNELS_LAST).transpose(CHANNELS_LAST)
    sink = lowering.sink(node, CHANNELS_LAST).map(lambda view: view.transpose(CHANNELS_LAST))
    lowering.launch(slide, Sliding(x, sink, pool.windows, pool.kind))


@creators.register(RoiPool, unless_float32)
def create_roi_pool(lowering: Lowering, node: Node, pooling: RoiPool) -> None:
    x = lowering.contiguous(lowering.view(node.inputs[0]), CHANNELS_LAST).transpose(CHANNELS_LAST)
    own = lowering.layout.temporary(node.output.shape, x.dtype, range(4), padded=False)
    output = lowering.layout.first_fit(node.output, own, lambda offer: offer.runs([2, 3]) == own.runs([2, 3]))
    lowering.views[node.output] = output
    lowering.launch(roi_pool, x, lowering.view(node.inputs[1]), output, pooling)
