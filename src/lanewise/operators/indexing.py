"""Operators that move elements by indices held in a tensor."""

from typing import Literal

from lanewise.errors import ModelError, ShapeError
from lanewise.graph.primitives import Gather, Scatter
from lanewise.graph.sizes import Dim, product
from lanewise.graph.tensor import Tensor
from lanewise.operators.constants import positions
from lanewise.operators.registry import dims, operator

_COMBINATIONS: dict[str, Literal["replace", "add", "mul", "max", "min"]] = {
    "none": "replace", "add": "add", "mul": "mul", "max": "max", "min": "min",
}  # fmt: skip


@operator("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = x.axis(axis)
    if indices.rank == 0 and (indices.constant or indices.sizes is not None):
        [index], length = dims(indices), x.shape[axis]
        if not -length <= index < length:
            raise Gather.refusal(int(index), int(length))
        return x.slice(axis, index + length if index < 0 else index, 1).squeeze([axis])
    return x.apply(Gather(axis), indices)


@operator("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return gather(x.reshape(x.size), _element_offsets(x, indices, x.axis(axis)))


@operator("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    return gather(*_rows_and_offsets(x, indices, batch_dims))


@operator("ScatterElements")
@operator("Scatter")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    offsets = _element_offsets(x, indices, x.axis(axis))
    return _scatter(x.reshape(x.size), offsets, updates, reduction).reshape(*x.shape)


@operator("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    return _scatter(*_rows_and_offsets(x, indices, 0), updates, reduction).reshape(*x.shape)


def _scatter(rows: Tensor, offsets: Tensor, updates: Tensor, reduction: str) -> Tensor:
    if reduction not in _COMBINATIONS:
        raise ModelError(f"unknown reduction {reduction!r}")
    count = offsets.size
    return rows.apply(
        Scatter(_COMBINATIONS[reduction]), offsets.reshape(count), updates.reshape(count, *rows.shape[1:])
    )


def _checked(indices: Tensor, length: Dim) -> Tensor:
    """The indices counted from the front. Looking them up refuses any that is out of range."""
    return gather(positions(indices.builder, length), indices)


def _along(axis: int, like: Tensor, rank: int) -> Tensor:
    """Each element's position on `axis`, shaped to broadcast against `rank` axes."""
    return positions(like.builder, like.shape[axis]).unsqueeze(*range(1, rank - axis))


def _element_offsets(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    if indices.rank != x.rank or any(indices.shape[i] > x.shape[i] for i in range(x.rank) if i != axis):
        raise ShapeError(f"indices of {list(indices.shape)} do not fit {list(x.shape)}")
    offsets = _checked(indices, x.shape[axis]) * product(x.shape[axis + 1 :])
    for other in range(x.rank):
        if other != axis:
            offsets += _along(other, indices, x.rank) * product(x.shape[other + 1 :])
    return offsets


def _rows_and_offsets(x: Tensor, indices: Tensor, batch_axes: int) -> tuple[Tensor, Tensor]:
    """`x` with its indexed axes merged into one, and the row that each tuple of indices names."""
    last = indices.rank - 1
    indexed = batch_axes + int(indices.shape[last])
    if not 0 <= batch_axes < indexed <= x.rank or indices.shape[:last][:batch_axes] != x.shape[:batch_axes]:
        raise ShapeError(f"indices of {list(indices.shape)} do not fit {list(x.shape)}")
    columns = [_along(axis, indices, last) for axis in range(batch_axes)]
    for axis in range(batch_axes, indexed):
        columns.append(_checked(indices.slice(last, axis - batch_axes, 1).squeeze([last]), x.shape[axis]))
    offsets = columns[0]
    for column, length in zip(columns[1:], x.shape[1:], strict=False):
        offsets = offsets * length + column
    return x.reshape(product(x.shape[:indexed]), *x.shape[indexed:]), offsets
