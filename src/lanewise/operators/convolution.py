"""Convolution."""

from collections.abc import Sequence
from functools import partial

from lanewise.graph.primitives import Conv
from lanewise.graph.tensor import Tensor
from lanewise.operators.registry import operator
from lanewise.operators.windows import per_channel, slide, windows_for


@operator("Conv")
def conv(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    windows = windows_for(x, kernel_shape or weights.shape[2:], strides, dilations, pads, auto_pad)
    result = slide(partial(Conv, groups=group), windows, x, weights)
    return result + per_channel(bias, result) if bias else result
