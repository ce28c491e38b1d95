"""The primitives that every operator reduces to, and their shape rules.

A shape rule refuses whatever would take a kernel out of bounds: backends trust a node that has passed it.
Shapes here are logical, with channels second. How a tensor lies in memory is each backend's business.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol, TypeAlias

import numpy as np

from lanewise.errors import InputError, ModelError, ShapeError
from lanewise.graph.arrays import FLOAT32, INT64, Array, DType
from lanewise.graph.expression import Expression
from lanewise.graph.sizes import Dim, Shape, product, same

Result: TypeAlias = tuple[Shape, DType]
Reduction: TypeAlias = Literal["sum", "mean", "prod", "max", "min", "argmax", "argmin"]
Convention: TypeAlias = Literal["caffe", "acl"]


class Typed(Protocol):
    @property
    def shape(self) -> Shape: ...
    @property
    def dtype(self) -> DType: ...


class Primitive:
    infer: Callable[..., Result]
    """The shape rule: from the inputs to the result's shape and type."""


@dataclass(frozen=True)
class Table(Primitive):
    """`compute(*arguments)`: an array that depends on sizes alone, made once a shape."""

    compute: Callable[..., Array]
    arguments: tuple[Any, ...]
    shape: Shape
    dtype: DType

    def infer(self) -> Result:
        return self.shape, self.dtype

    def array(self) -> Array:
        """The value, once every size is a number."""
        return np.asarray(self.compute(*self.arguments)).astype(self.dtype).reshape(tuple(map(int, self.shape)))


@dataclass(frozen=True)
class Reshape(Primitive):
    shape: Shape

    def infer(self, x: Typed) -> Result:
        if product(self.shape) != product(x.shape):
            raise ShapeError(f"cannot reshape {list(x.shape)} to {list(self.shape)}")
        return self.shape, x.dtype


@dataclass(frozen=True)
class Transpose(Primitive):
    order: tuple[int, ...]

    def infer(self, x: Typed) -> Result:
        if sorted(self.order) != list(range(len(x.shape))):
            raise ShapeError(f"{list(self.order)} is not an order of the axes of {list(x.shape)}")
        return tuple(x.shape[axis] for axis in self.order), x.dtype


@dataclass(frozen=True)
class Slice(Primitive):
    """`count` positions along `axis`, from `start` in steps of `step`."""

    axis: int
    start: Dim
    count: Dim
    step: int = 1

    def infer(self, x: Typed) -> Result:
        size, last = x.shape[self.axis], self.start + (self.count - 1) * self.step
        if self.count > 0 and not (0 <= self.start < size and 0 <= last < size):
            raise ShapeError(f"positions {self.start} to {last} are outside axis {self.axis} of {list(x.shape)}")
        return with_axis(x.shape, self.axis, self.count), x.dtype


@dataclass(frozen=True)
class Expand(Primitive):
    shape: Shape

    def infer(self, x: Typed) -> Result:
        return broadcast(x.shape, self.shape), x.dtype


@dataclass(frozen=True)
class Concat(Primitive):
    axis: int

    def infer(self, *parts: Typed) -> Result:
        first = parts[0]
        for part in parts:
            others = with_axis(part.shape, self.axis, 0)
            if len(part.shape) != len(first.shape) or others != with_axis(first.shape, self.axis, 0):
                raise ShapeError(f"cannot join {list(first.shape)} and {list(part.shape)} on axis {self.axis}")
        return with_axis(first.shape, self.axis, sum(part.shape[self.axis] for part in parts)), _one_type(*parts)


@dataclass(frozen=True)
class Elementwise(Primitive):
    """An expression over inputs that broadcast against each other."""

    expression: Expression

    def infer(self, *operands: Typed) -> Result:
        return broadcast(*(operand.shape for operand in operands)), self.expression.dtype


@dataclass(frozen=True)
class Reduce(Primitive):
    """Reduces `axes` to size 1. `argmax` and `argmin` take one axis and give the first such position."""

    kind: Reduction
    axes: tuple[int, ...]

    def infer(self, x: Typed) -> Result:
        shape = tuple(1 if axis in self.axes else size for axis, size in enumerate(x.shape))
        return shape, INT64 if self.kind.startswith("arg") else x.dtype


@dataclass(frozen=True)
class Softmax(Primitive):
    axis: int

    def infer(self, x: Typed) -> Result:
        return x.shape, _float_type(x)


@dataclass(frozen=True)
class Normalize(Primitive):
    """(x - mean) / sqrt(variance + epsilon) over `axes`."""

    axes: tuple[int, ...]
    epsilon: float

    def infer(self, x: Typed) -> Result:
        return x.shape, _float_type(x)


@dataclass(frozen=True)
class Gather(Primitive):
    """Replaces `axis` by the shape of the indices, which count from the end when negative."""

    axis: int

    def infer(self, x: Typed, indices: Typed) -> Result:
        if indices.dtype.kind != "i":
            raise ModelError(f"indices must be signed integers, not {indices.dtype}")
        return (*x.shape[: self.axis], *indices.shape, *x.shape[self.axis + 1 :]), x.dtype

    @staticmethod
    def refusal(index: int, size: int) -> InputError:
        return InputError(f"index {index} is out of range for an axis of size {size}")


@dataclass(frozen=True)
class Scatter(Primitive):
    """A copy of x, with each row of the updates combined, in order, into the row that its index names."""

    combine: Literal["replace", "add", "mul", "max", "min"]

    def infer(self, x: Typed, indices: Typed, updates: Typed) -> Result:
        if len(indices.shape) != 1 or updates.shape != (*indices.shape, *x.shape[1:]):
            raise ShapeError(f"updates of {list(updates.shape)} do not fit the indices and {list(x.shape)}")
        return x.shape, _one_type(x, updates)


@dataclass(frozen=True)
class RunningSum(Primitive):
    axis: int

    def infer(self, x: Typed) -> Result:
        return x.shape, x.dtype


@dataclass(frozen=True)
class Resample(Primitive):
    """Position p of `axis` is the sum over t of x[positions[p, t]] * weights[p, t].

    The positions come from sizes, never from data, and lie inside the axis.
    """

    axis: int

    def infer(self, x: Typed, positions: Typed, weights: Typed) -> Result:
        return with_axis(x.shape, self.axis, positions.shape[0]), _float_type(x, weights)


@dataclass(frozen=True)
class MatMul(Primitive):
    """[..., rows, depth] by [..., depth, columns]. The leading axes broadcast."""

    def infer(self, a: Typed, b: Typed) -> Result:
        if a.shape[-1] != b.shape[-2]:
            raise ShapeError(f"cannot multiply {list(a.shape)} by {list(b.shape)}: the inner sizes differ")
        return (*broadcast(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]), _one_type(a, b)


@dataclass(frozen=True)
class Window:
    """How a filter slides along one axis."""

    size: int
    stride: int = 1
    dilation: int = 1
    before: Dim = 0
    after: Dim = 0

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def positions(self, length: Dim) -> Dim:
        steps = (self.size, self.stride, self.dilation)
        if not all(isinstance(n, int) and 1 <= n < 2**31 for n in steps) or self.before < 0 or self.after < 0:
            raise ModelError(f"sizes, strides and dilations must be positive and pads not negative: {self}")
        padded = length + self.before + self.after
        if padded < self.span:
            raise ShapeError(f"a window of {self.span} does not fit in an axis of {padded}, padding included")
        return (padded - self.span + self.stride) // self.stride


@dataclass(frozen=True)
class Conv(Primitive):
    """[batch, channels, ...] by weights [outputs, channels / groups, ...], padded with zeros."""

    windows: tuple[Window, ...]
    groups: int

    def infer(self, x: Typed, weights: Typed) -> Result:
        positions = _positions(x, self.windows)
        outputs, channels, *filter_shape = weights.shape
        if filter_shape != [window.size for window in self.windows]:
            raise ModelError(f"the kernel shape differs from that of the weights, {list(weights.shape)}")
        if not isinstance(self.groups, int) or self.groups < 1 or outputs % self.groups:
            raise ModelError(f"{outputs} output channels do not divide into {self.groups} groups")
        if x.shape[1] != channels * self.groups:
            raise ShapeError(f"expected {channels * self.groups} channels, got the shape {list(x.shape)}")
        return (x.shape[0], outputs, *positions), _one_type(x, weights)


@dataclass(frozen=True)
class Pool(Primitive):
    """The maximum or the sum of each window. Padding takes no part."""

    kind: Literal["max", "sum"]
    windows: tuple[Window, ...]

    def infer(self, x: Typed) -> Result:
        return (*x.shape[:2], *_positions(x, self.windows)), x.dtype


@dataclass(frozen=True)
class RoiPool(Primitive):
    """The maximum of each bin of each box. docs/api.md gives the rounding of both conventions."""

    bins: tuple[int, int]
    scale: float
    convention: Convention

    FARTHEST: ClassVar[int] = 2**30
    """A scaled coordinate or width beyond this counts as this."""

    def infer(self, x: Typed, boxes: Typed) -> Result:
        if len(x.shape) != 4:
            raise ShapeError(f"expected features of shape [images, channels, height, width], got {list(x.shape)}")
        if len(boxes.shape) != 2 or boxes.shape[1] != 5:
            hint = ": the image column is missing" if boxes.shape[1:] == (4,) else ""
            raise ShapeError(f"expected boxes as rows of (image, x1, y1, x2, y2), got {list(boxes.shape)}{hint}")
        if len(self.bins) != 2 or min(self.bins) < 1:
            raise InputError(f"expected a pooled size of two positive numbers, got {list(self.bins)}")
        if not 0 < self.scale < 2.0**127:
            raise InputError(f"expected a positive, finite spatial scale, got {self.scale}")
        if boxes.dtype != FLOAT32:
            raise ModelError(f"boxes must be float32, not {boxes.dtype}")
        return (boxes.shape[0], x.shape[1], *self.bins), _float_type(x)

    @staticmethod
    def refusal(box: int, images: int) -> InputError:
        return InputError(f"box {box} is not finite, or its image index is outside the batch of {images}")


def extremes(dtype: DType) -> tuple[float, float]:
    """The lowest and the highest value: what the maximum and the minimum of nothing are."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (-np.inf, np.inf) if dtype.kind == "f" else (False, True)


def with_axis(shape: Shape, axis: int, size: Dim) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def broadcast(*shapes: Shape) -> Shape:
    result: list[Dim] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if same(size, 1):
                continue
            if same(result[axis], 1):
                result[axis] = size
            elif size == result[axis]:
                result[axis] = size if isinstance(size, int) else result[axis]
            elif result[axis] == 1:
                result[axis] = size
            elif size != 1:
                raise ShapeError(f"cannot broadcast {' with '.join(str(list(each)) for each in shapes)}")
    return tuple(result)


def _positions(x: Typed, windows: tuple[Window, ...]) -> Shape:
    if len(x.shape) != len(windows) + 2 or not windows:
        raise ShapeError(f"expected batch, channels and {len(windows)} more axes, got {list(x.shape)}")
    return tuple(window.positions(length) for window, length in zip(windows, x.shape[2:], strict=True))


def _one_type(*tensors: Typed) -> DType:
    dtypes = dict.fromkeys(tensor.dtype for tensor in tensors)
    if len(dtypes) > 1:
        raise ModelError(f"the operands have different types: {' and '.join(map(str, dtypes))}")
    return tensors[0].dtype


def _float_type(*tensors: Typed) -> DType:
    dtype = _one_type(*tensors)
    if dtype.kind != "f":
        raise ModelError(f"expected floats, got {dtype}")
    return dtype
