"""ONNX Runtime's exceptions. Each is a `LanewiseError` too."""

# ruff: noqa: N818

from lanewise.errors import DeviceError, InputError, LanewiseError, ModelError, UnsupportedError

__all__ = [
    "EPFail", "Fail", "InvalidArgument", "InvalidGraph", "InvalidProtobuf", "NoSuchFile", "NotImplemented",
    "RuntimeException",
]  # fmt: skip


class Fail(LanewiseError):
    """An operator cannot work on what it is given."""


class InvalidArgument(InputError, ValueError):
    """A wrong input or output. For a missing input, ONNX Runtime raises a `ValueError`."""


class NoSuchFile(ModelError):
    """The model's file does not exist."""


class InvalidProtobuf(ModelError):
    """The file cannot be read as a model."""


class InvalidGraph(ModelError):
    """The graph breaks ONNX's rules."""


class NotImplemented(UnsupportedError):
    """The model needs something that lanewise lacks."""


class RuntimeException(DeviceError):
    """There is not enough memory."""


class EPFail(LanewiseError):
    """A provider other than the CPU's has failed. Programs catch it, and nothing here raises it."""


_TWINS = {
    InputError: InvalidArgument,
    ModelError: InvalidGraph,
    UnsupportedError: NotImplemented,
    DeviceError: RuntimeException,
}


def translated(error: LanewiseError) -> LanewiseError:
    twin = next((twin for kind, twin in _TWINS.items() if isinstance(error, kind)), Fail)
    return twin(str(error))
