"""Every way in which lanewise refuses."""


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
