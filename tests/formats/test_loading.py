"""Paths, and what can stand in a file's place, for every format."""

import os
import pickle
import sys
import tempfile

import numpy as np
import onnx
import pytest

from lanewise import ModelError, Session
from support.lite import Lite
from support.mnn_net import MnnNet, convolution
from support.net import Net

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"
X = np.float32([[[[1]], [[2]]]])


def save_onnx(path):
    """Each saves a model that sums its input, and gives the file that holds its weights."""
    net, weights = Net(), path.with_name(f"{path.name} данные")
    model = net.proto(net.Conv(net.given(X), np.ones_like(X)))
    [tensor] = model.graph.initializer
    weights.write_bytes(tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, weights.name)
    tensor.ClearField("raw_data")
    path.write_bytes(model.SerializeToString())
    return weights


def save_tflite(path):
    net = Lite()
    path.write_bytes(net.model(net.FULLY_CONNECTED(net.given(X), np.ones((1, 2), np.float32), None)))
    return path


def save_mnn(path):
    net, weights = MnnNet(), path.with_name(f"{path.name}.weight")
    path.write_bytes(net.model(net.Convolution(net.given(X), convolution(1, 2, external=np.int64([0, 8, 4])))))
    weights.write_bytes(np.float32([1, 1, 0]).tobytes())
    return weights


FORMATS = {".onnx": save_onnx, ".tflite": save_tflite, ".mnn": save_mnn}


def result(session):
    [array] = session.run({session.inputs[0].name: X}).values()
    return array.item()


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_path_may_have_spaces_other_scripts_and_any_extension(tmp_path, suffix):
    folder = tmp_path / "mes modèles 模型 [1]"
    folder.mkdir()
    for name in f"نموذج 2{suffix.upper()}", f"a%20b #1{suffix}.bak", "no extension":
        FORMATS[suffix](folder / name)
        assert result(Session(str(folder / name))) == 3
        assert result(pickle.loads(pickle.dumps(Session(folder / name)))) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have only Unicode names")
def test_a_name_need_not_be_unicode(tmp_path):
    save_mnn(path := tmp_path / os.fsdecode(b"caf\xe9.mnn"))
    assert result(Session(path)) == 3


@pytest.mark.parametrize("pointer", [POINTER, b"\xef\xbb\xbf" + POINTER.replace(b"\n", b"\r\n")])
@pytest.mark.parametrize("suffix", FORMATS)
def test_a_git_lfs_pointer_is_refused_by_name(tmp_path, suffix, pointer):
    path = tmp_path / f"NET{suffix.upper()}"
    for replaced in FORMATS[suffix](path), path:
        replaced.write_bytes(pointer)
        with pytest.raises(ModelError, match=f"{replaced.name}'.* is a Git LFS pointer"):
            Session(path)


@pytest.mark.parametrize("suffix", [".onnx", ".mnn"])
def test_weights_that_are_cut_short_or_missing_are_refused_by_name(tmp_path, suffix):
    weights = FORMATS[suffix](path := tmp_path / f"net{suffix}")
    weights.write_bytes(bytes(4))
    with pytest.raises(ModelError, match=f"{weights.name}', which is truncated"):
        Session(path)
    weights.unlink()
    with pytest.raises(ModelError, match=f"cannot read .*{weights.name}'"):
        Session(path)


def test_a_large_model_loads_with_no_temporary_folder(tmp_path, monkeypatch):
    net = Net()
    (tmp_path / "net.onnx").write_bytes(net.model(net.Gather(np.arange(2**20), net.given(np.array(77)))))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert list(Session(tmp_path / "net.onnx").run(net.feeds[0]).values()) == [77]
