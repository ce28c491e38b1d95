"""MNN's ways to move elements, where they leave to the shapes or to an input what ONNX says in attributes."""

from collections.abc import Mapping, Sequence
from typing import Any

from lanewise.errors import UnsupportedError
from lanewise.formats.emitter import OPSET
from lanewise.graph.tensor import Tensor
from lanewise.operators.constants import positions
from lanewise.operators.indexing import gather
from lanewise.operators.registry import dims, find, ints, operator
from lanewise.operators.tensorflow_moves import slice_by_size


@operator("lanewise.MoveChannels")
def move_channels(x: Tensor, *, last: bool) -> Tensor:
    """From axis 1 to the last axis, or back."""
    if x.rank < 3:
        return x
    return x.move_axis(1, -1) if last else x.move_axis(-1, 1)


@operator("lanewise.AsPicture")
def as_picture(x: Tensor) -> Tensor:
    """With a height and a width of 1 in the place of those that it lacks."""
    return x.unsqueeze(*range(x.rank, 4))


@operator("lanewise.WithRankOf")
def with_rank_of(x: Tensor, other: Tensor) -> Tensor:
    """Undoes `AsPicture`."""
    return x.squeeze(range(other.rank, x.rank))


@operator("lanewise.PerChannel")
def spread_over_channels(values: Tensor, x: Tensor) -> Tensor:
    """One value, or one for each position of axis 1, shaped to broadcast against `x`."""
    return values.reshape(values.size, *[1] * (x.rank - 2))


@operator("lanewise.Along")
def along(axis: Tensor, *inputs: Tensor, of: str, attributes: Mapping[str, Any] | None = None) -> Any:
    """The operator `of`, with its axis given as an input."""
    [position], found = ints(axis), find(of, OPSET)
    if not found:
        raise UnsupportedError(f"{of} is not supported")
    return found.function(*inputs, axis=position, **attributes or {})


@operator("lanewise.Cutout")
def cutout(x: Tensor, starts: Tensor, sizes: Tensor) -> Tensor:
    """`SliceBySize`, but starts that are computed set no shape: a loop's body is then traced once."""
    if starts.constant or starts.sizes is not None or -1 in dims(sizes):
        return slice_by_size(x, starts, sizes)
    for axis, (length, size) in enumerate(zip(x.shape, dims(sizes), strict=True)):
        if size != length:
            x = gather(x, positions(x.builder, size).cast(starts.dtype) + starts.slice(0, axis, 1), axis=axis)
    return x


@operator("lanewise.Crop")
def crop(x: Tensor, like: Tensor, *, axis: int, offsets: Sequence[int]) -> Tensor:
    """Caffe's: every axis from `axis` on takes the size that it has in `like`. One offset serves them all."""
    axes = range(x.axis(axis), x.rank)
    starts = offsets if len(offsets) > 1 else list(offsets or [0]) * len(axes)
    for cropped, start in zip(axes, starts, strict=True):
        x = x.slice(cropped, start, like.shape[cropped])
    return x
