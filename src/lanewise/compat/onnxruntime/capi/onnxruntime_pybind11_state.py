"""Where ONNX Runtime keeps its exceptions and its options."""

from lanewise.compat.onnxruntime.errors import *  # noqa: F403
from lanewise.compat.onnxruntime.options import *  # noqa: F403
from lanewise.compat.onnxruntime.providers import get_available_providers as get_available_providers
from lanewise.compat.onnxruntime.values import NodeArg as NodeArg
