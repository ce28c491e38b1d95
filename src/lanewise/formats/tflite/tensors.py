"""What a file says of a tensor: its type, its quantisation, and its value if it is a weight."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import tflite

from lanewise.errors import ModelError, UnsupportedError
from lanewise.formats.tflite.file import File
from lanewise.formats.tflite.sparse import SparseLayout
from lanewise.graph.arrays import Array, DType
from lanewise.graph.constant import Constant
from lanewise.limits import check_rank, check_tensor

_TYPE_NAMES = {code: name.lower() for name, code in vars(tflite.TensorType).items() if name.isupper()}
_UNSUPPORTED_TYPES = {"string", "complex128", "resource", "variant", "bfloat16"}


@dataclass(frozen=True)
class Quantization:
    """An element q stands for (q - zero point) * scale. One pair serves all, or each position of `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int


@dataclass(frozen=True)
class Declaration:
    name: str
    dtype: DType
    shape: tuple[int | None, ...] | None
    """None stands for an open size, or an unknown rank. Only the shape of a weight or an input can be trusted."""
    quantization: Quantization | None
    weight: Constant | None
    is_state: bool


def declaration(file: File, tensor: tflite.Tensor, key: str) -> Declaration:
    name, kind = file.text(tensor.Name()), _TYPE_NAMES.get(tensor.Type())
    if kind is None or kind in _UNSUPPORTED_TYPES:
        raise UnsupportedError(f"tensor {name!r} is of type {kind or tensor.Type()}, which is not supported")
    dtype = np.dtype("int8" if kind == "int4" else kind)
    shape = tuple(file.integers(tensor.ShapeAsNumpy))
    sizes = file.integers(tensor.ShapeSignatureAsNumpy) or shape
    try:
        check_rank(shape)
        check_rank(sizes)
        weight = _weight(file, tensor, key, shape, dtype)
        quantization = _quantization(file, tensor.Quantization(), shape, dtype)
    except (ModelError, UnsupportedError) as error:
        raise type(error)(f"tensor {name!r}: {error}") from error
    declared = tuple(size if size >= 0 else None for size in sizes) if sizes or tensor.HasRank() else None
    return Declaration(name, dtype, declared, quantization, weight, bool(tensor.IsVariable()))


def _weight(file: File, tensor: tflite.Tensor, key: str, shape: tuple[int, ...], dtype: DType) -> Constant | None:
    data, sparsity = file.buffer(tensor.Buffer()) if tensor.Buffer() else memoryview(b""), tensor.Sparsity()
    if not len(data) and not sparsity and 0 not in shape:
        return None
    check_tensor(shape, dtype.itemsize)
    layout = SparseLayout(file, sparsity, shape) if sparsity else None
    count = layout.count if layout else math.prod(shape)
    nibbles = tensor.Type() == tflite.TensorType.INT4
    size = (count + 1) // 2 if nibbles else count * dtype.itemsize
    if len(data) < size:
        raise ModelError(f"it is {dtype}{list(shape)} but holds {len(data)} bytes")
    read = partial(file.snapshot.copy, data[:size], dtype)

    def compute() -> Array:
        values = _unpacked(read())[:count] if nibbles else read()
        return layout.densify(values) if layout else values.reshape(shape)

    return Constant(key, shape, dtype, compute)


def _unpacked(pairs: Array) -> Array:
    """Signed 4-bit numbers, two a byte with the low half first."""
    return np.stack([(pairs << 4) >> 4, pairs >> 4], axis=1).ravel()


def _quantization(
    file: File, parameters: tflite.QuantizationParameters | None, shape: tuple[int, ...], dtype: DType
) -> Quantization | None:
    if parameters is None or dtype.kind not in "iu":
        return None
    if parameters.DetailsType():
        raise UnsupportedError("it is quantised by blocks or by a custom scheme, which is not supported")
    scales = tuple(file.array(parameters.ScaleAsNumpy).tolist())
    zero_points = file.integers(parameters.ZeroPointAsNumpy) or [0]
    if not any(scales):
        return None
    limits = np.iinfo(dtype)
    if not np.isfinite(scales).all() or min(zero_points) < limits.min or max(zero_points) > limits.max:
        raise ModelError(f"it has a scale that is not finite, or a zero point that is no {dtype}")
    if len(scales) == 1:
        return Quantization(scales, (zero_points[0],), 0)
    # Old converters gave a bias the axis of its filter.
    axis = 0 if len(shape) == 1 else parameters.QuantizedDimension()
    if shape[axis : axis + 1] != (len(scales),) or len(zero_points) not in (1, len(scales)):
        raise ModelError(f"it has {len(scales)} scales and {len(zero_points)} zero points for {list(shape)}")
    return Quantization(scales, tuple(zero_points * (len(scales) // len(zero_points))), axis)
