"""Between floats and the integers that stand for them."""

import numpy as np

from lanewise.graph.arrays import FLOAT32, UINT8
from lanewise.graph.tensor import Tensor
from lanewise.operators.registry import operator


@operator("QuantizeLinear")
def quantize(x: Tensor, scale: Tensor, zero_point: Tensor | None = None, *, axis: int = 1) -> Tensor:
    limits = np.iinfo(zero_point.dtype if zero_point else UINT8)
    steps = (x.cast(FLOAT32) / _along(scale, x, axis)).call("round")
    if zero_point:
        steps += _along(zero_point, x, axis)
    return steps.clip(limits.min, limits.max).cast(limits.dtype)


@operator("DequantizeLinear")
def dequantize(x: Tensor, scale: Tensor, zero_point: Tensor | None = None, *, axis: int = 1) -> Tensor:
    steps = x.cast(FLOAT32) - _along(zero_point, x, axis) if zero_point else x.cast(FLOAT32)
    return (steps * _along(scale, x, axis)).cast(scale.dtype)


def _along(values: Tensor, x: Tensor, axis: int) -> Tensor:
    """One value for all of `x`, or one for each position of `axis`, as floats that broadcast against it."""
    shape = () if values.size == 1 else (x.shape[axis], *[1] * (x.rank - 1 - x.axis(axis)))
    return values.cast(FLOAT32).reshape(*shape)
