"""Convolution over NC4HW4: depthwise by a kernel of its own, and any other as a tiled product."""

from dataclasses import replace

from lanewise.backends.gpu.creators.product import Product, multiply
from lanewise.backends.gpu.creators.support import unless_float
from lanewise.backends.gpu.creators.windows import include_window, taps, unless_window_fits
from lanewise.backends.gpu.kernel import Kernel, Sink
from lanewise.backends.gpu.lowering import CHANNELS, Lowering, creators
from lanewise.backends.gpu.storage import TEXEL
from lanewise.backends.gpu.view import is_whole_texels
from lanewise.graph.arrays import FLOAT32
from lanewise.graph.graph import Node
from lanewise.graph.primitives import Conv, with_axis
from lanewise.graph.sizes import Shape, ceil_div, product, round_up, same

_CHANNELS_OF_A_GROUP = 2


def padded_shapes(node: Node) -> list[Shape]:
    """The shapes that the input, the weights and the output may take up once they are packed."""
    assert isinstance(node.primitive, Conv)
    x, weights = node.inputs
    groups = node.primitive.groups
    if _is_depthwise(node):
        return [with_axis(x.shape, CHANNELS, weights.shape[0]), (*weights.shape[1:], weights.shape[0])]
    inputs, outputs = (groups * round_up(size, TEXEL) for size in (weights.shape[1], weights.shape[0] // groups))
    pictures = with_axis(x.shape, CHANNELS, inputs), with_axis(node.output.shape, CHANNELS, outputs)
    return [*pictures, (outputs * product(weights.shape[1:]),)]


@creators.register(Conv, lambda node: unless_float(node) or unless_window_fits(node))
def create_convolution(lowering: Lowering, node: Node, conv: Conv) -> None:
    (_create_depthwise if _is_depthwise(node) else _create_product)(lowering, node, conv)


def _is_depthwise(node: Node) -> bool:
    assert isinstance(node.primitive, Conv)
    outputs, channels = node.inputs[1].shape[:2]
    return same(channels, 1) and (node.primitive.groups > 1 or same(outputs, 1))


def _create_depthwise(lowering: Lowering, node: Node, conv: Conv) -> None:
    picture, weights = node.inputs
    images, channels, *lengths = picture.shape
    outputs = weights.shape[0]
    # A channel that feeds several outputs is repeated, which takes a copy.
    repeated = lowering.view(picture, (images, channels, 1, *lengths))
    repeated = repeated.expand((images, channels, outputs // conv.groups, *lengths))
    k = Kernel(lowering.sink(node, CHANNELS), FLOAT32)
    k.include("depthwise")
    include_window(k, lowering.reshaped(repeated, (images, outputs, *lengths), CHANNELS), conv.windows)
    k.read("weights", lowering.view(weights, lanes=0), 0)
    k.thread_a_texel()
    lowering.launch(k)


def _create_product(lowering: Lowering, node: Node, conv: Conv) -> None:
    """Groups get an axis. Where they do not begin at whole texels, the input and the output are copied."""
    picture, weights = node.inputs
    lanes, shape = _CHANNELS_OF_A_GROUP, _grouped(node.output.shape, CHANNELS, conv.groups)
    x = lowering.view(picture, _grouped(picture.shape, CHANNELS, conv.groups), lanes)
    filters = lowering.view(weights, _grouped(weights.shape, 0, conv.groups), lanes=1)
    if is_direct := conv.groups == 1 or is_whole_texels(shape[lanes]):
        sink = lowering.sink(node, CHANNELS)
        output, *operands = (lowering.reshaped(view, shape, lanes) for view in (sink.output, *sink.operands))
        sink = replace(sink, output=output, lanes=lanes, operands=tuple(operands))
    else:
        sink = Sink.temporary(shape, FLOAT32, lanes)
    k = Kernel(sink, FLOAT32)
    k.include("convolution")
    include_window(k, x, conv.windows)
    k.read("weights", filters, 1)
    depth, row_axes = weights.shape[1], [0, *range(lanes + 1, len(shape))]
    directions = x.fastest_axis != lanes, filters.fastest_axis != 1
    multiply(lowering, k, Product([1], row_axes, depth, ceil_div(depth, TEXEL) * taps(conv.windows), *directions))
    if not is_direct:
        lowering.reshape_into(sink.output, lowering.sink(node, CHANNELS))


def _grouped(shape: Shape, axis: int, groups: int) -> Shape:
    return (*shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :])
