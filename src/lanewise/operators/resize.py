"""Resizing, one axis at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lanewise.errors import ModelError, ShapeError, UnsupportedError
from lanewise.graph.arrays import FLOAT32, INT64
from lanewise.graph.primitives import Gather, Resample
from lanewise.graph.sizes import Dim, derive, same
from lanewise.graph.tensor import Tensor
from lanewise.operators.registry import dims, operator
from lanewise.operators.sampling import Sampling


@operator("Resize", since=11)
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    if antialias or keep_aspect_ratio_policy != "stretch" or coordinate_transformation_mode == "tf_crop_and_resize":
        raise UnsupportedError("antialias, keep_aspect_ratio_policy and tf_crop_and_resize are not supported")
    named = [x.axis(axis) for axis in axes or range(x.rank)]
    factors: Sequence[float | None]
    if sizes and sizes.size:
        factors, targets = [None] * len(named), dims(sizes)
    elif scales and scales.size:
        factors = given = x.builder.value(scales).tolist()
        targets = [_scaled(x.shape[axis], scale) for axis, scale in zip(named, given, strict=True)]
    else:
        raise ModelError("it has neither scales nor sizes")
    rule = coordinate_transformation_mode, mode, nearest_mode, cubic_coeff_a, bool(exclude_outside)
    for axis, factor, target in reversed(list(zip(named, factors, targets, strict=True))):
        if not (same(target, x.shape[axis]) and factor in (None, 1)):
            x = _resample(x, axis, Sampling(x.shape[axis], target, factor, *rule))
    return x


@operator("Resize", since=10)
@operator("Upsample")
def upsample(x: Tensor, scales: Tensor | Sequence[float], *, mode: str = "nearest") -> Tensor:
    factors = scales if isinstance(scales, Tensor) else x.builder.numbers(scales, FLOAT32)
    mode = "linear" if mode == "bilinear" else mode
    return resize(
        x, None, factors, mode=mode, coordinate_transformation_mode="asymmetric", nearest_mode="by_direction"
    )


@dataclass(frozen=True)
class _Scale:
    factor: float

    def __call__(self, length: int) -> int:
        return int(np.float32(length) * np.float32(self.factor))


def _scaled(length: Dim, scale: float) -> Dim:
    if not 0 < scale < 2**31:
        raise ModelError(f"a scale must be positive and finite, not {scale}")
    return length * int(scale) if scale == int(scale) else derive(_Scale(scale), length)


def _resample(x: Tensor, axis: int, sampling: Sampling) -> Tensor:
    if sampling.source == 0 and sampling.target != 0:
        raise ShapeError(f"cannot resize the empty axis {axis} of {list(x.shape)}")
    table = x.builder.table
    if sampling.mode == "nearest":
        return x.apply(Gather(axis), table(Sampling.nearest, sampling, shape=(sampling.target,), dtype=INT64))
    shape = sampling.target, sampling.taps
    positions = table(Sampling.positions, sampling, shape=shape, dtype=INT64)
    return x.apply(Resample(axis), positions, table(Sampling.weights, sampling, shape=shape, dtype=x.dtype))
