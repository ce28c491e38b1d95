"""Public vision models on real pictures, wholly on the GPU. benchmarks/gpu.py checks the larger networks."""

import os
from itertools import cycle, product

import pytest

from support.compare import assert_all_close, run_onnxruntime
from support.devices import GPUS
from support.manifest import pictures

NAMES = "ultraface-rfb320", "yolox-nano", "yunet-n-dynamic", "sinet-portrait"
PAIRS = list(product(GPUS, NAMES) if "LANEWISE_TEST_EXAMPLES" in os.environ else zip(cycle(GPUS), NAMES))
"""Compiling is slow in software, so by default each model runs on one API."""


@pytest.mark.parametrize(("gpu", "name"), PAIRS, indirect=["gpu"], ids=str)
def test_a_vision_model_agrees_with_onnxruntime(gpu, models, name):
    path, feeds = models / "onnx" / f"{name}.onnx", pictures(models, f"onnx/{name}.onnx")
    session = gpu.session(path)
    assert_all_close(session.run(feeds), run_onnxruntime(path, feeds), 2e-4)
    assert {step.backend for step in session.placement} == {gpu.backend}
