"""ONNX files, whole and broken."""

import contextlib
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import helper

from lanewise import LanewiseError, ModelError, Session
from support.net import Net, Open
from support.seeds import EXAMPLES, seeds


def product_by(weights):
    net = Net()
    return net.proto(net.MatMul(net.input(Open("rows", (1, 1)), len(weights)), weights))


def result(session, rows, depth):
    [array] = session.run({"x0": np.ones((rows, depth))}).values()
    return array


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html><html>Not found</html>", "another format"),
        (product_by(np.ones((9, 9), np.float32)).SerializeToString()[:200], "truncated"),
    ],
)
def test_a_broken_file_is_refused_by_name(tmp_path, content, message):
    path = tmp_path / "modèle 1.onnx"
    path.write_bytes(content)
    with pytest.raises(ModelError, match=f"modèle 1.onnx.*{message}"):
        Session(path)


@pytest.mark.skipif(not Path("/dev/zero").exists(), reason="this system has no such device")
def test_an_endless_device_is_refused():
    with pytest.raises(ModelError, match="device"):
        Session("/dev/zero")


def test_what_is_not_a_file_is_refused(tmp_path):
    for source, message in (tmp_path / "absent.onnx", "absent.onnx"), (tmp_path, tmp_path.name), (None, "NoneType"):
        with pytest.raises(LanewiseError, match=message):
            Session(source)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "?"])
def test_weights_may_be_stored_as_lists_of_numbers(dtype):
    values = np.array([0, 1, -2, 100]).astype(dtype)
    net = Net()
    stored = helper.make_tensor("value", helper.np_dtype_to_tensor_dtype(values.dtype), [4], values)
    [array] = Session(net.model(net.Constant(value=stored))).run({}).values()
    assert_array_equal(array, values, strict=True)


@pytest.mark.parametrize("side", [4, 1100])
def test_overwriting_the_file_leaves_a_session_alone(tmp_path, side):
    path = tmp_path / "model.onnx"
    onnx.save(product_by(np.ones((side, side), np.float32)), path)
    session = Session(path)
    path.write_bytes(b"")
    assert (result(session, 1, side) == side).all()


def test_weights_may_lie_beside_the_model_and_nowhere_else(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(product_by(np.ones((40, 40), np.float32)), path, save_as_external_data=True, location="weights.bin")
    assert (result(Session(path), 2, 40) == 40).all()
    with pytest.raises(ModelError, match="by its path"):
        Session(path.read_bytes())
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "model.onnx").write_bytes(path.read_bytes().replace(b"weights.bin", b"../eigh.bin"))
    with pytest.raises(ModelError, match="outside the model's folder"):
        Session(tmp_path / "inner" / "model.onnx")
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(ModelError, match=r"weights\.bin"):
        Session(path)


def _victim():
    net = Net()
    x = net.Conv(net.input(1, 2, 6, 6), net.normal(2, 1, 2, 2), group=2, pads=[1, 0, 0, 1], strides=[1, 2])
    x = net.MaxPool(net.Pad(net.Slice(x, [1], [5], [2]), [0, 0, 1, 1] * 2), kernel_shape=[2, 2], dilations=[1, 2])
    x = net.Reshape(net.Transpose(net.Concat(x, x, axis=1), perm=[0, 2, 3, 1]), [-1, 4])
    return net.model(net.Softmax(net.Gemm(net.Gather(x, [0, -1]), net.normal(2, 4), transB=1), axis=1)), net.feeds[
        0
    ]


@pytest.mark.parametrize("seed", seeds("onnx", 16 * EXAMPLES))
def test_a_damaged_file_runs_or_is_refused(seed):
    """Anything else is an exception of another kind, or a crash."""
    (model, feeds), random = _victim(), np.random.default_rng(seed)
    damaged = np.frombuffer(model, np.uint8).copy()
    damaged[random.integers(len(damaged))] = random.choice([0, 1, 2, 3, 7, 127, 255, random.integers(256)])
    with contextlib.suppress(LanewiseError):
        session = Session(damaged.tobytes())
        assert list(session.run(feeds)) == [info.name for info in session.outputs]
