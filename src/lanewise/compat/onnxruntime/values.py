"""Tensors, and the descriptions of a model's inputs and outputs, as ONNX Runtime presents them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from lanewise.compat.onnxruntime import errors
from lanewise.formats.model import TensorInfo, element_code, element_type
from lanewise.graph.arrays import Array, DType

ElementType: TypeAlias = DTypeLike | int
"""NumPy's type, or ONNX's number for it."""

_TYPE_NAMES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str | None
    shape: list[int | str | None]
    """Empty where the rank is not declared, too."""

    @staticmethod
    def of(info: TensorInfo) -> NodeArg:
        return NodeArg(info.name, None if info.dtype is None else _type_name(info.dtype), list(info.shape or ()))


class OrtValue:
    """A tensor in the host's memory, which it shares with the array that it was made from."""

    def __init__(self, array: Array) -> None:
        self._array = array

    @staticmethod
    def ortvalue_from_numpy(numpy_obj: Array, device_type: str = "cpu", device_id: int = 0) -> OrtValue:
        check_device(device_type)
        return OrtValue(np.asarray(numpy_obj, order="C"))

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int], element_type: ElementType, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        return OrtValue.ortvalue_from_numpy(np.zeros(shape, dtype_of(element_type)), device_type)

    @staticmethod
    def from_dlpack(data: Any) -> OrtValue:
        return OrtValue(np.from_dlpack(data))

    def numpy(self) -> Array:
        return self._array

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return _type_name(self._array.dtype)

    def element_type(self) -> int:
        return element_code(self._array.dtype)

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return True

    def has_value(self) -> bool:
        return True

    def update_inplace(self, data: Array | OrtValue) -> None:
        np.copyto(self._array, np.reshape(data, self._array.shape), casting="no")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()


def dtype_of(kind: ElementType) -> DType:
    return element_type(kind) if isinstance(kind, int) else np.dtype(kind)


def check_device(device_type: str) -> None:
    if device_type != "cpu":
        raise errors.NotImplemented(f"the device {device_type!r} is not available; tensors are on 'cpu'")


def _type_name(dtype: DType) -> str:
    return f"tensor({_TYPE_NAMES.get(dtype.name, dtype.name)})"
