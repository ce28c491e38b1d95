"""lanewise and its peers behind one signature: fp32 unless told otherwise, arrays in and arrays out."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

import lanewise
from timing import OURS

Inputs = dict[str, np.ndarray]
Run = Callable[[], list[np.ndarray]]


class CannotRunError(Exception):
    """A peer cannot take this model."""


def open_lanewise(path: Path, inputs: Inputs, threads: int, precision: str = "fp32") -> Run:
    session = lanewise.Session(path, threads=threads, precision=precision)
    session.run(inputs)
    if fallen := [step for step in session.placement if step.backend != "cpu"]:
        raise SystemExit(f"{path.name} fell back: {fallen}")
    return lambda: list(session.run(inputs).values())


def open_onnxruntime(path: Path | bytes, inputs: Inputs, threads: int) -> Run:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, inputs)


def open_openvino(path: Path, inputs: Inputs, threads: int, precision: str = "f32") -> Run:
    import openvino

    core = openvino.Core()
    settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
    settings["INFERENCE_PRECISION_HINT"] = precision
    try:
        model = core.read_model(path)
        model.reshape({name: list(array.shape) for name, array in inputs.items()})
        request = core.compile_model(model, "CPU", settings).create_infer_request()
    except (RuntimeError, openvino.frontend.OpConversionFailure) as error:
        raise CannotRunError("it cannot load the model") from error
    return lambda: list(request.infer(inputs, share_inputs=True).values())


def open_mnn(path: Path, inputs: Inputs, threads: int) -> Run:
    import MNN

    converted = path.with_suffix(".mnn")
    if not converted.exists():
        # The `mnnconvert` command uploads a log of each conversion. The function behind it does not.
        script = "import sys, _tools; _tools.mnnconvert(sys.argv)"
        arguments = ["-f", "ONNX", "--modelFile", path, "--MNNModel", converted]
        subprocess.run(
            [sys.executable, "-c", script, *arguments], capture_output=True, check=False, cwd=path.parent
        )
    if not converted.exists():
        raise CannotRunError("its converter refuses the model")
    runtime = MNN.nn.create_runtime_manager(({"backend": 0, "precision": "high", "numThread": threads},))
    names = [info.name for info in lanewise.Session(path).outputs]
    module = MNN.nn.load_module_from_file(str(converted), list(inputs), names, runtime_manager=runtime)
    expr = MNN.expr
    arrays = [array.astype(np.int32) if array.dtype.kind == "i" else array for array in inputs.values()]

    def run() -> list[np.ndarray]:
        given = [
            expr.const(each, each.shape, expr.NCHW, expr.int if each.dtype.kind == "i" else expr.float)
            for each in arrays
        ]
        return [np.array(expr.convert(each, expr.NCHW).read()) for each in module.forward(given)]

    run.runtime = runtime  # The module does not keep it alive.
    return run


def open_ncnn(path: Path, inputs: Inputs, threads: int) -> Run:
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = threads
    for option in "fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage", "vulkan_compute":
        setattr(net.opt, f"use_{option}", False)
    structure, weights = path.with_suffix(".ncnn.param"), path.with_suffix(".ncnn.bin")
    if not structure.exists() or net.load_param(str(structure)) or net.load_model(str(weights)):
        raise CannotRunError("pnnx gives no model that it can load")

    def run() -> list[np.ndarray]:
        with net.create_extractor() as extractor:
            for index, array in enumerate(inputs.values()):
                extractor.input(f"in{index}", ncnn.Mat(array[0]).clone())
            return [np.array(extractor.extract(name)[1]) for name in net.output_names()]

    return run


ENGINES: dict[str, Callable[[Path, Inputs, int], Run]] = {
    OURS: open_lanewise,
    "ONNX Runtime": open_onnxruntime,
    "OpenVINO": open_openvino,
    "MNN": open_mnn,
    "ncnn": open_ncnn,
}
