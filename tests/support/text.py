"""Models written in ONNX's own text syntax, which suits graphs inside graphs."""

import numpy as np
import onnx.parser

from support.compare import assert_all_close, run_onnxruntime


def parse(text, opset=19):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    return onnx.parser.parse_model(header + text).SerializeToString()


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def assert_runs_agree(device, model, *runs):
    """One session gives what ONNX Runtime does for each of `runs`."""
    session = device.session(model)
    for values in runs:
        feeds = {name: np.asarray(value) for name, value in values.items()}
        outputs = session.run({name: device.place(array) for name, array in feeds.items()})
        assert_all_close(outputs, run_onnxruntime(model, feeds), max(device.within, 1e-5))
