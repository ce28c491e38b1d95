import numpy as np
from onnx import TensorProto, helper

from cases.drawing import case


def _parameters(draw, net, shape, dtype):
    """A scale, a zero point and attributes: for the whole tensor, along an axis, or in blocks."""
    axis, block = draw.integer(0, len(shape) - 1), draw.integer(2, 5)
    blocked = [-(-size // block) if index == axis else size for index, size in enumerate(shape)]
    sizes, attributes = draw.one(
        ((), {}), ((shape[axis],), {"axis": axis - len(shape)}), (blocked, {"axis": axis, "block_size": block})
    )
    # Powers of two divide exactly, so that ties round alike everywhere.
    scale = np.asarray(2.0 ** net.random.integers(-7, -1, sizes), np.float32)
    return scale, np.asarray(net.random.integers(0, 2, sizes)).astype(dtype), attributes


def _integer_type(draw):
    name = draw.one("UINT8", "INT8", "UINT16", "INT16", "UINT4", "INT4")
    return helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name))


@case
def quantize_and_dequantize(draw, net):
    net.opset, shape = 21, draw.integers(draw.integer(2, 3), 6, 19)
    scale, zero_point, attributes = _parameters(draw, net, shape, _integer_type(draw))
    integers = net.QuantizeLinear(draw.tensor(*shape), scale, zero_point, **attributes)
    return net.DequantizeLinear(integers, scale, zero_point, **attributes)


@case
def quantized_weights(draw, net):
    net.opset, shape, dtype = 21, draw.integers(2, 6, 90), _integer_type(draw)
    scale, zero_point, attributes = _parameters(draw, net, shape, dtype)
    weights = net.DequantizeLinear(net.random.integers(-8, 8, shape).astype(dtype), scale, zero_point, **attributes)
    return net.MatMul(draw.tensor(draw.size(1, 9), shape[0]), weights)


@case
def integer_products(draw, net):
    """Values near one end of their range make sums that float32 alone could not hold."""

    def large(*shape):
        return net.random.integers(200, 256, shape).astype(np.uint8)

    depth, channels, groups = draw.one(5, 400), draw.one(3, 40), draw.one(1, 2)
    matrix, filters, zero = large(depth, 13), large(32 * groups, channels, 3, 3), np.uint8(draw.one(0, 7, 128))
    weights = draw.one(lambda: matrix, lambda: net.given(matrix))()
    product = net.MatMulInteger(draw.tensor(draw.size(1, 9), depth, make=large), weights, zero, large(13) // 64)
    picture = draw.tensor(1, channels * groups, draw.size(8, 12), 12, make=large)
    return product, net.ConvInteger(picture, filters, zero, np.uint8(1), group=groups, pads=[1, 0, 1, 1])
