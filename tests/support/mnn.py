"""MNN as an oracle, and its converter."""

import subprocess
import sys

import MNN
import numpy as np

_WINOGRAD_HINT = 3
# The `mnnconvert` command and `MNN.tools` upload a log of each conversion. The native module does not.
_CONVERT = "import sys, _tools; _tools.mnnconvert(sys.argv)"


def convert(source, target, *options, framework="ONNX"):
    arguments = ["-f", framework, "--modelFile", str(source), "--MNNModel", str(target), *options]
    command = [sys.executable, "-c", _CONVERT, *arguments]
    done = subprocess.run(command, cwd=target.parent, capture_output=True, text=True, errors="replace")
    assert target.exists(), done.stdout + done.stderr
    return target


def run_mnn(path, feeds, outputs):
    """Arrays go in and out in the shapes that the model declares."""
    expr = MNN.expr
    runtime = MNN.nn.create_runtime_manager(({"backend": "CPU", "numThread": 1, "precision": "high"},))
    runtime.set_hint(_WINOGRAD_HINT, 0)
    runtime.set_external(f"{path}.weight")
    module = MNN.nn.load_module_from_file(str(path), list(feeds), list(outputs), runtime_manager=runtime)
    declared = module.get_info()["inputs"]
    results = module.forward([_variable(array, like) for array, like in zip(feeds.values(), declared, strict=True)])
    plain = [expr.convert(each, expr.NCHW) if each.data_format == expr.NC4HW4 else each for each in results]
    return {name: np.array(each.read()).reshape(each.shape) for name, each in zip(outputs, plain, strict=True)}


def _variable(array, like):
    expr, array = MNN.expr, np.asarray(array)
    array = np.array(array, np.int32 if array.dtype in (np.int64, np.bool_) else array.dtype, order="C")
    packed = like.data_format == expr.NC4HW4
    variable = expr.const(array, list(array.shape), expr.NCHW if packed else like.data_format, like.dtype)
    return expr.convert(variable, expr.NC4HW4) if packed else variable
