"""lanewise runs trained neural networks on generated vector code. The names here are its public API."""

from lanewise import image, ops
from lanewise.errors import DeviceError, InputError, LanewiseError, ModelError, ShapeError, UnsupportedError
from lanewise.session import Session

__all__ = [
    "DeviceError", "InputError", "LanewiseError", "ModelError", "Session", "ShapeError", "UnsupportedError",
    "image", "ops",
]  # fmt: skip
