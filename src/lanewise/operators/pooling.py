"""Pooling: by windows, over whole maps, and by boxes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from lanewise.graph.arrays import Array
from lanewise.graph.primitives import Convention, Pool, RoiPool, Window
from lanewise.graph.sizes import Dim, Shape, ceil_div, larger, product, same, smaller
from lanewise.graph.tensor import Tensor
from lanewise.operators.registry import operator
from lanewise.operators.windows import slide, windows_for


@operator("MaxPool")
def max_pool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
    storage_order: int = 0,
) -> Tensor:
    windows = windows_for(x, kernel_shape, strides, dilations, pads, auto_pad)
    return slide(partial(Pool, "max"), _rounded_up(x, windows) if ceil_mode else windows, x)


@operator("AveragePool")
def average_pool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    declared = windows_for(x, kernel_shape, strides, dilations, pads, auto_pad)
    windows = _rounded_up(x, declared) if ceil_mode else declared
    sums = slide(partial(Pool, "sum"), windows, x)
    if not ceil_mode and (count_include_pad or all(same(each.before + each.after, 0) for each in windows)):
        return sums / product(kernel_shape)
    arguments = declared, x.shape[2:], sums.shape[2:], bool(count_include_pad)
    return sums / x.builder.table(_counts, *arguments, shape=sums.shape[2:], dtype=x.dtype)


def _rounded_up(x: Tensor, windows: tuple[Window, ...]) -> tuple[Window, ...]:
    """The windows with the padding that `ceil_mode` adds. No window starts past the last element."""

    def extended(window: Window, length: Dim) -> Window:
        steps = ceil_div(length + window.before + window.after - window.span, window.stride)
        steps = smaller(steps, (length + window.before - 1) // window.stride)
        return replace(window, after=larger(steps * window.stride + window.span - length - window.before, 0))

    return tuple(map(extended, windows, x.shape[2:]))


def _counts(windows: tuple[Window, ...], lengths: Shape, outputs: Shape, with_padding: bool) -> Array:
    """How many positions of each window count towards its average."""
    counts = []
    for window, length, count in zip(windows, lengths, outputs, strict=True):
        taps = np.arange(int(count))[:, None] * window.stride + np.arange(window.size) * window.dilation
        taps -= int(window.before)
        inside = taps < int(length + window.after) if with_padding else (taps >= 0) & (taps < int(length))
        counts.append(inside.sum(axis=1).clip(1))
    return np.asarray(reduce(np.multiply.outer, counts))


@operator("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return x.reduce("mean", range(2, x.rank))


@operator("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return x.reduce("max", range(2, x.rank))


@operator("lanewise.RoiPool")
def roi_pool(
    x: Tensor, rois: Tensor, *, pooled_shape: Sequence[int], spatial_scale: float, convention: Convention
) -> Tensor:
    rows, columns = pooled_shape
    return x.apply(RoiPool((rows, columns), spatial_scale, convention), rois)


@operator("MaxRoiPool")
def max_roi_pool(x: Tensor, rois: Tensor, *, pooled_shape: Sequence[int], spatial_scale: float = 1.0) -> Tensor:
    return roi_pool(x, rois, pooled_shape=pooled_shape, spatial_scale=spatial_scale, convention="caffe")
