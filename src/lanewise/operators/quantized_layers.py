"""Operators on quantised tensors. Each dequantises, computes in float32, and quantises its result."""

from collections.abc import Callable
from functools import partial
from typing import Any

from lanewise.errors import UnsupportedError
from lanewise.graph.arrays import FLOAT32, UINT8
from lanewise.graph.quantized import bits_of
from lanewise.graph.sizes import ceil_div
from lanewise.graph.tensor import Tensor, concat
from lanewise.operators.activations import leaky_relu
from lanewise.operators.bits import split_bytes
from lanewise.operators.convolution import conv
from lanewise.operators.indexing import gather
from lanewise.operators.integer_products import by_row
from lanewise.operators.linear import gemm, matmul
from lanewise.operators.normalization import over_trailing_axes, softmax
from lanewise.operators.pooling import average_pool, global_average_pool
from lanewise.operators.quantization import dequantize, dequantize_by, quantize
from lanewise.operators.recurrent import lstm
from lanewise.operators.reductions import reduce_mean
from lanewise.operators.registry import operator


def _real(x: Tensor, scale: Tensor, zero_point: Tensor | None, axis: int = 1) -> Tensor:
    return dequantize(x, scale.cast(FLOAT32), zero_point, axis=axis)


def _integers(x: Tensor, scale: Tensor, zero_point: Tensor | None, like: Tensor) -> Tensor:
    return quantize(x, scale, zero_point or like.like(0))


@operator("QLinearConv")
@operator("com.microsoft.QLinearConv")
def quantized_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    weights: Tensor,
    weights_scale: Tensor,
    weights_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor | None = None,
    *,
    channels_last: int = 0,
    **attributes: Any,
) -> Tensor:
    filters = _real(weights, weights_scale, weights_zero, axis=0)
    offsets = bias and bias.cast(FLOAT32) * (x_scale * weights_scale)
    layer = partial(conv, weights=filters, bias=offsets, **attributes)
    return _unary(layer, x, x_scale, x_zero, scale, zero, channels_last=channels_last)


@operator("QLinearMatMul")
def quantized_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    product = matmul(dequantize_by(a, by_row(a_scale), by_row(a_zero)), dequantize_by(b, b_scale, b_zero))
    return quantize(product, scale, zero, axis=-2)


@operator("com.microsoft.QGemm")
def quantized_gemm(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor | None,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
    zero: Tensor | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,  # noqa: N803
    transB: int = 0,  # noqa: N803
) -> Tensor:
    left, right = _real(a, a_scale, a_zero), _real(b, b_scale, b_zero, axis=0 if transB else 1)
    offsets = bias and bias.cast(FLOAT32) * (a_scale * b_scale)
    result = gemm(left, right, offsets, alpha=alpha, beta=alpha, transA=transA, transB=transB)
    return _integers(result, scale, zero, a) if scale else result


def _unary(
    function: Callable[..., Tensor],
    /,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    channels_last: int = 0,
    **attributes: Any,
) -> Tensor:
    real = _real(x.move_axis(-1, 1) if channels_last else x, x_scale, x_zero)
    result = _integers(function(real, **attributes), scale, zero, x)
    return result.move_axis(1, -1) if channels_last else result


def _binary(
    function: Callable[[Tensor, Tensor], Tensor],
    /,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor | None,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor | None = None,
) -> Tensor:
    return _integers(function(_real(a, a_scale, a_zero), _real(b, b_scale, b_zero)), scale, zero, a)


def _softmax_of_opset(x: Tensor, *, opset: int, axis: int = -1) -> Tensor:
    return softmax(x, axis=axis) if opset >= 13 else over_trailing_axes(softmax, x, axis=axis)


_UNARY: dict[str, Callable[..., Tensor]] = {
    "AveragePool": average_pool,
    "GlobalAveragePool": global_average_pool,
    "LeakyRelu": leaky_relu,
    "ReduceMean": reduce_mean,
    "Sigmoid": lambda x: x.call("sigmoid"),
    "Softmax": _softmax_of_opset,
}
for _name, _function in _UNARY.items():
    operator(f"com.microsoft.QLinear{_name}")(partial(_unary, _function))
operator("com.microsoft.QLinearAdd")(partial(_binary, Tensor.__add__))
operator("com.microsoft.QLinearMul")(partial(_binary, Tensor.__mul__))


@operator("com.microsoft.QLinearWhere")
def quantized_where(condition: Tensor, *operands: Tensor) -> Tensor:
    return _binary(condition.where, *operands)


@operator("com.microsoft.QLinearConcat")
def quantized_concat(scale: Tensor, zero: Tensor, *inputs: Tensor, axis: int) -> Tensor:
    triples = zip(inputs[::3], inputs[1::3], inputs[2::3], strict=True)
    return concat([quantize(_real(*triple), scale, zero) for triple in triples], axis)


@operator("com.microsoft.DynamicQuantizeLSTM")
def quantized_lstm(x: Tensor, weights: Tensor, recurrent: Tensor, *inputs: Any, **attributes: Any) -> list[Tensor]:
    """The weights are transposed, and their scales and zero points come last. Activations stay float32."""

    def real(integers: Tensor, *parameters: Tensor) -> Tensor:
        scale, zero_point = (each.merge(1).unsqueeze(2) for each in parameters)
        return dequantize_by(integers.transpose(0, 2, 1), scale, zero_point)

    return lstm(x, real(weights, *inputs[5:7]), real(recurrent, *inputs[7:]), *inputs[:5], **attributes)


@operator("com.microsoft.MatMulNBits")
def block_quantized_matmul(
    a: Tensor,
    packed: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,  # noqa: N803
    N: int,  # noqa: N803
    block_size: int,
    accuracy_level: int = 0,
    bits: int = 4,
) -> Tensor:
    """`accuracy_level` is the least precision allowed, and float32 meets every level."""
    if groups:
        raise UnsupportedError("the deprecated input g_idx is not supported")
    blocks = ceil_div(K, block_size)
    integers = split_bytes(packed.reshape(N, blocks * block_size * bits // 8), bits, K)
    if zero_points is None:
        zeros = packed.like(2 ** (bits - 1))
    elif zero_points.dtype == UINT8:
        zeros = split_bytes(zero_points.reshape(N, ceil_div(blocks * bits, 8)), bits, blocks)
    else:
        zeros = zero_points.reshape(N, blocks)
    weights = dequantize(integers, scales.reshape(N, blocks), zeros, axis=1, block_size=block_size)
    result = matmul(a, weights.transpose(1, 0))
    return result + bias if bias else result


@operator("com.microsoft.GatherBlockQuantized")
def block_quantized_gather(
    table: Tensor,
    indices: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor:
    """Only the rows that are asked for become floats."""
    along, blocked = table.axis(gather_axis), table.axis(quantize_axis)
    if along == blocked:
        raise UnsupportedError("gathering along the axis of the blocks is not supported")
    rows, factors = (gather(each, indices, axis=along) for each in (table, scales))
    zeros = zero_points and gather(zero_points, indices, axis=along)
    if table.dtype == UINT8 and bits_of(table.dtype) == 8:
        rows = split_bytes(rows, bits, table.shape[-1] * 8 // bits)
        zeros = split_bytes(zeros, bits, scales.shape[-1]) if zeros else table.like(2 ** (bits - 1))
    axis = blocked + indices.rank - 1 if blocked > along else blocked
    return dequantize(rows, factors, zeros, axis=axis, block_size=block_size)
