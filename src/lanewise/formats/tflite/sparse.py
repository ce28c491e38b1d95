"""Sparse weights: a tree with a level for each axis, and one for each axis of a block."""

import math

import numpy as np
import tflite

from lanewise.errors import ModelError
from lanewise.formats.tflite.file import File
from lanewise.graph.arrays import Array

_INDEX_VECTORS = {
    tflite.SparseIndexVector.Int32Vector: tflite.Int32Vector,
    tflite.SparseIndexVector.Uint16Vector: tflite.Uint16Vector,
    tflite.SparseIndexVector.Uint8Vector: tflite.Uint8Vector,
}
_MOST_ELEMENTS_A_BYTE = 256
"""Of the file. No real model is sparser."""


class SparseLayout:
    """Where the stored values of a weight belong. A level is dense, or lists the children that each parent has."""

    def __init__(self, file: File, sparsity: tflite.SparsityParameters, shape: tuple[int, ...]) -> None:
        order, blocked = file.integers(sparsity.TraversalOrderAsNumpy), file.integers(sparsity.BlockMapAsNumpy)
        levels = file.entries(sparsity, "DimMetadata")
        if sorted(order) != list(range(len(shape) + len(blocked))) or len(levels) != len(order):
            raise ModelError("it has sparse levels that do not match its axes")
        if math.prod(shape) > _MOST_ELEMENTS_A_BYTE * len(file.snapshot.data):
            raise ModelError(f"it is too large for its file, at {list(shape)}")
        sizes, strides = list(shape), [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        for inner, axis in enumerate(blocked, len(shape)):
            block = levels[order.index(inner)].DenseSize()
            if not 0 <= axis < len(shape) or block < 1 or sizes[axis] % block:
                raise ModelError(f"it has blocks that do not divide {list(shape)}")
            sizes, strides = [*sizes, block], [*strides, strides[axis]]
            sizes[axis] //= block
            strides[axis] *= block
        self.count = 1
        """How many values are stored."""
        self._shape = shape
        self._levels: list[tuple[int, int, tuple[Array, Array] | None]] = []
        for axis, level in zip(order, levels, strict=True):
            children = None
            if level.Format() == tflite.DimensionType.SPARSE_CSR:
                children = _children(file, level, self.count, sizes[axis])
            self._levels.append((sizes[axis], strides[axis], children))
            self.count = len(children[1]) if children else self.count * sizes[axis]

    def densify(self, values: Array) -> Array:
        offsets: Array = np.zeros(1, np.int64)
        for size, stride, children in self._levels:
            if children:
                counts, positions = children
                offsets = offsets.repeat(counts) + positions * stride
            else:
                offsets = np.add.outer(offsets, np.arange(size) * stride).ravel()
        dense = np.zeros(math.prod(self._shape), values.dtype)
        dense[offsets] = values
        return dense.reshape(self._shape)


def _children(file: File, level: tflite.DimensionMetadata, parents: int, size: int) -> tuple[Array, Array]:
    """How many children each parent has, and their positions."""

    def indices(kind: int, table: tflite.Int32Vector) -> Array:
        vector = _INDEX_VECTORS[kind]()
        vector.Init(table.Bytes, table.Pos)
        return file.array(vector.ValuesAsNumpy).astype(np.int64)

    segments = indices(level.ArraySegmentsType(), level.ArraySegments())
    positions = indices(level.ArrayIndicesType(), level.ArrayIndices())
    counts = np.diff(segments)
    if len(counts) != parents or (counts < 0).any() or counts.sum() != len(positions):
        raise ModelError("it has sparse segments that do not cover its indices")
    if ((positions < 0) | (positions >= size)).any():
        raise ModelError("it has a sparse index outside its shape")
    return counts, positions
