"""Every way in which lanewise refuses."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class LanewiseError(Exception):
    """The base of every refusal."""


class ModelError(LanewiseError):
    """The model cannot be read, or breaks the rules of its format."""


class UnsupportedError(LanewiseError):
    """The model or the request is valid, but lanewise cannot run it."""


class InputError(LanewiseError):
    """An argument or an input array is wrong: its name, type, shape or values."""


class ShapeError(LanewiseError):
    """Tensors meet in an operator with shapes that do not fit."""


class DeviceError(LanewiseError):
    """The device is absent, lacks the memory or has failed."""


def refusing_exhaustion(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """`function`, with a `DeviceError` for running out of memory, or for a size that no memory could hold."""

    @wraps(function)
    def refusing(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        try:
            return function(*args, **kwargs)
        except (MemoryError, OverflowError) as error:
            raise DeviceError(f"out of memory: {error}".removesuffix(": ")) from error

    return refusing
