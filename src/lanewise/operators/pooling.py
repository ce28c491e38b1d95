"""Pooling: by windows, over whole maps, and by boxes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Literal

import numpy as np

from lanewise.errors import UnsupportedError
from lanewise.graph.arrays import FLOAT32, Array
from lanewise.graph.primitives import Convention, Pool, RoiPool, Window
from lanewise.graph.quantized import limits
from lanewise.graph.sizes import Dim, Shape, ceil_div, larger, product, same, smaller
from lanewise.graph.tensor import Tensor
from lanewise.operators.patches import offsets_of_maxima
from lanewise.operators.registry import operator, widened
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
    output_count: int = 1,
) -> list[Tensor]:
    windows = windows_for(x, kernel_shape, strides, dilations, pads, auto_pad)
    windows = _rounded_up(x, windows) if ceil_mode else windows
    if x.dtype.kind in "iu" and x.dtype.itemsize == 1:
        maxima = _pool("max", windows, x.cast(FLOAT32)).clip(limits(x.dtype)[0]).cast(x.dtype)
    else:
        maxima = _pool("max", windows, x)
    return [maxima] if output_count == 1 else [maxima, offsets_of_maxima(x, maxima, windows, bool(storage_order))]


@operator("LpPool")
@widened
def lp_pool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sequence[int] = (),
    p: int = 2,
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    windows = windows_for(x, kernel_shape, strides, dilations, pads, auto_pad)
    return _norm(x, p, partial(_pool, "sum", _rounded_up(x, windows) if ceil_mode else windows))


@operator("GlobalLpPool")
@widened
def global_lp_pool(x: Tensor, *, p: int = 2) -> Tensor:
    return _norm(x, p, lambda powers: powers.reduce("sum", range(2, x.rank)))


def _norm(x: Tensor, p: int, add_up: Callable[[Tensor], Tensor]) -> Tensor:
    return add_up(x * x).sqrt() if p == 2 else add_up(abs(x).call("pow", p)).call("pow", 1 / p)


def _pool(kind: Literal["max", "sum"], windows: tuple[Window, ...], x: Tensor) -> Tensor:
    """A window over more than two axes pools the later ones, and then the first."""
    if len(windows) <= 2:
        return slide(partial(Pool, kind), windows, x)
    batch, channels, depth, *lengths = x.shape
    slices = _pool(kind, windows[1:], x.reshape(batch, channels * depth, *lengths))
    result = _pool(kind, (windows[0], Window(1)), slices.reshape(batch, channels, depth, product(slices.shape[2:])))
    return result.reshape(*result.shape[:3], *slices.shape[2:])


@operator("AveragePool")
@widened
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
    pairs = zip(windows, declared, strict=True)
    if count_include_pad and any(used.dilation > 1 and used.after > given.after for used, given in pairs):
        raise UnsupportedError(
            "a dilated window that ceil_mode takes past the padding has no agreed average with count_include_pad: "
            "ONNX counts the taps out there, and ONNX Runtime does not"
        )
    sums = _pool("sum", windows, x)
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
