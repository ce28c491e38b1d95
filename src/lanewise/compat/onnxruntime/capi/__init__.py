"""ONNX Runtime's inner modules, where programs import from them.

Once the package stands in `sys.modules` as `onnxruntime`, these are imported again under that name. So they
define nothing themselves.
"""

from lanewise.compat.onnxruntime.capi import onnxruntime_inference_collection, onnxruntime_pybind11_state

__all__ = ["onnxruntime_inference_collection", "onnxruntime_pybind11_state"]
