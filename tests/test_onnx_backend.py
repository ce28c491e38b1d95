import numpy as np
import pytest
from onnx import helper

from lanewise import InputError, UnsupportedError, onnx_backend
from support.net import Net

A, B = np.array([5, 7], np.float32), np.array([1, 2], np.float32)


def difference():
    net = Net()
    return net.proto(net.Sub(net.given(A), net.given(B)))


def test_inputs_go_by_order_or_by_name_and_so_do_outputs():
    prepared = onnx_backend.prepare(difference(), backend="reference")
    assert prepared.run([A, B])[0].tolist() == prepared.run({"x1": B, "x0": A})["t0_0"].tolist() == [4, 5]
    assert {step.backend for step in prepared.session.placement} == {"reference"}
    with pytest.raises(InputError, match="expected the 2 inputs"):
        prepared.run(A)


def test_a_node_has_the_meaning_of_its_opset():
    node, x = helper.make_node("Softmax", ["x"], ["y"]), np.zeros((1, 2, 2), np.float32)
    assert onnx_backend.run_node(node, [x])["y"].max() == 0.5
    assert onnx_backend.run_node(node, [x], opset_version=11)["y"].max() == 0.25


def test_what_cannot_run_is_not_compatible():
    net = Net()
    assert onnx_backend.is_compatible(difference())
    assert not onnx_backend.is_compatible(net.proto(net.ImageDecoder(net.input(2))))
    with pytest.raises(UnsupportedError, match="CUDA"):
        onnx_backend.prepare(difference(), "CUDA")
