"""Pooling by windows and by boxes."""

from lanewise.backends.cpu.creators.streaming import launch_sliding
from lanewise.backends.cpu.creators.support import unless_float32
from lanewise.backends.cpu.kernels.roi_pool import channels_per_block, roi_pool
from lanewise.backends.cpu.kernels.sliding import Sliding
from lanewise.backends.cpu.lowering import CHANNELS_LAST, Lowering, creators
from lanewise.backends.cpu.view import View
from lanewise.graph.graph import Node
from lanewise.graph.primitives import Pool, RoiPool
from lanewise.graph.sizes import ceil_div


def _decline_pool(node: Node) -> str | None:
    assert isinstance(node.primitive, Pool)
    if node.output.rank != 4:
        return "no kernel for pooling over more than two axes"
    return None if node.primitive.kind == "max" and node.inputs[0].dtype.kind in "iu" else unless_float32(node)


@creators.register(Pool, _decline_pool)
def create_pool(lowering: Lowering, node: Node, pool: Pool) -> None:
    x = lowering.contiguous(lowering.view(node.inputs[0]), CHANNELS_LAST).transpose(CHANNELS_LAST)
    sink = lowering.sink(node, CHANNELS_LAST).map(lambda view: view.transpose(CHANNELS_LAST))
    launch_sliding(lowering, node, Sliding(x, sink, pool.windows, pool.kind))


@creators.register(RoiPool, unless_float32)
def create_roi_pool(lowering: Lowering, node: Node, pooling: RoiPool) -> None:
    x = _in_blocks(lowering, lowering.view(node.inputs[0]), channels_per_block(lowering.target))
    own = lowering.layout.temporary(node.output.shape, x.dtype, range(4), padded=False)
    output = lowering.layout.first_fit(node.output, own, lambda offer: offer.runs([2, 3]) == own.runs([2, 3]))
    lowering.views[node.output] = output
    lowering.launch(roi_pool, x, lowering.view(node.inputs[1]), output, pooling)


def _in_blocks(lowering: Lowering, x: View, block: int) -> View:
    """A copy as [blocks, images, height, width, block]. The channels past the last hold garbage."""
    images, channels, height, width = x.shape
    blocked = lowering.layout.temporary(
        (ceil_div(channels, block), images, height, width, block), x.dtype, range(5)
    )
    whole = channels // block
    for first, count, size in (0, whole, block), (whole, 1, channels % block):
        if count > 0 and size > 0:
            source = x.slice(1, first * block, count * size).split(1, count, size).transpose([1, 0, 3, 4, 2])
            lowering.copy(source, blocked.slice(0, first, count).slice(4, 0, size))
    return blocked
