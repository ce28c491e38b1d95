"""RoiAlign, with channels last on both sides."""

from lanewise.backends.cpu.creators.support import unless_float32
from lanewise.backends.cpu.kernels.roi_align import roi_align
from lanewise.backends.cpu.lowering import CHANNELS_LAST, Lowering, creators
from lanewise.graph.graph import Node
from lanewise.graph.primitives import RoiAlign


@creators.register(RoiAlign, unless_float32)
def create_roi_align(lowering: Lowering, node: Node, align: RoiAlign) -> None:
    features, boxes, images = map(lowering.view, node.inputs)
    x = lowering.contiguous(features, CHANNELS_LAST).transpose(CHANNELS_LAST)
    output = lowering.allocate(node.output, CHANNELS_LAST).transpose(CHANNELS_LAST)
    lowering.launch(roi_align, x, boxes, images, output, align)
