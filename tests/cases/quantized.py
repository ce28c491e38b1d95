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
