"""ONNX Runtime's Python API for inference on the CPU: `import lanewise.compat.onnxruntime as ort`."""

from lanewise.compat.onnxruntime import capi
from lanewise.compat.onnxruntime.binding import IOBinding
from lanewise.compat.onnxruntime.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from lanewise.compat.onnxruntime.providers import get_all_providers, get_available_providers, get_device
from lanewise.compat.onnxruntime.session import InferenceSession
from lanewise.compat.onnxruntime.values import NodeArg, OrtValue
from lanewise.formats.onnx.header import ModelMetadata

__all__ = [
    "ExecutionMode", "ExecutionOrder", "GraphOptimizationLevel", "IOBinding", "InferenceSession", "ModelMetadata",
    "NodeArg", "OrtValue", "RunOptions", "SessionOptions", "capi", "disable_telemetry_events",
    "enable_telemetry_events", "get_all_providers", "get_available_providers", "get_build_info", "get_device",
    "get_version_string", "preload_dlls", "set_default_logger_severity", "set_default_logger_verbosity",
]  # fmt: skip

__version__ = "1.32.0"
"""The release of ONNX Runtime whose behaviour this follows. Programs compare it with what they need."""


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"lanewise, with the API of ONNX Runtime {__version__}"


def _without_effect(*_: object, **__: object) -> None:
    """lanewise keeps no log, sends no telemetry and loads no vendor's library."""


set_default_logger_severity = set_default_logger_verbosity = _without_effect
enable_telemetry_events = disable_telemetry_events = preload_dlls = _without_effect
