"""MediaPipe's custom operators. Their options are C structs, which begin with a few 32-bit integers."""

import struct

from lanewise.errors import ModelError, UnsupportedError
from lanewise.formats.tflite.node import Node, translates
from lanewise.formats.tflite.translators.layers import channels_first, channels_last

_PADDINGS = {1: "SAME_UPPER", 2: "VALID"}


def _options(node: Node, count: int) -> tuple[str, list[int]]:
    """The padding, and the `count` integers after it."""
    options = node.custom_options()
    if len(options) < 4 * (count + 1):
        raise ModelError("its options are cut short")
    padding, *numbers = struct.unpack_from(f"<{count + 1}i", options)
    if padding not in _PADDINGS:
        raise ModelError(f"unknown padding {padding}")
    return _PADDINGS[padding], numbers


@translates("Convolution2DTransposeBias")
def transpose_conv(node: Node) -> str:
    padding, (across, down) = _options(node, 2)
    x, weights = channels_first(node, node[0]), node.emit("Transpose", node[1], perm=(3, 0, 1, 2))
    return channels_last(
        node, node.emit("ConvTranspose", x, weights, node[2], auto_pad=padding, strides=(down, across))
    )


def _tiling(node: Node) -> tuple[str, tuple[int, int], int]:
    """The padding, the size of the windows, and the activation."""
    padding, (across, down, width, height, activation) = _options(node, 5)
    if (down, across) != (height, width):
        raise UnsupportedError("the stride must equal the size of the window")
    return padding, (height, width), activation


@translates("MaxPoolingWithArgmax2D")
def max_pool_with_positions(node: Node) -> list[str]:
    padding, size, activation = _tiling(node)
    peaks, positions = node.emit.several(2, "lanewise.TilePeaks", node[0], size=size, auto_pad=padding)
    return [node.activated(peaks, activation), positions]


@translates("MaxUnpooling2D")
def max_unpool(node: Node) -> str:
    _, size, _ = _tiling(node)
    return node.emit("lanewise.PeaksToTiles", node[0], node[1], size=size)
