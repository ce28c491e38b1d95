"""Public ONNX models on real pictures, against ONNX Runtime."""

import numpy as np
import pytest

from lanewise import Session
from support.compare import assert_all_close, run_onnxruntime
from support.manifest import pictures


def pictured(models, name, size=None, files=None):
    return models / "onnx" / f"{name}.onnx", pictures(models, f"onnx/{name}.onnx", size, files)


def checked_run(session, path, feeds):
    outputs = session.run(feeds)
    assert {step.backend for step in session.placement} == {"cpu"}
    assert_all_close(outputs, run_onnxruntime(path, feeds), 1e-4)
    return list(outputs.values())


def test_ultraface_finds_the_face(models):
    path, feeds = pictured(models, "ultraface-rfb320")
    scores, _ = checked_run(Session(path), path, feeds)
    assert scores[0, 3737, 1] == pytest.approx(1, abs=1e-4)


def test_yolox_finds_the_person(models):
    path, feeds = pictured(models, "yolox-nano")
    [[anchors]] = checked_run(Session(path), path, feeds)
    scores = anchors[:, 4:5] * anchors[:, 5:]
    assert np.unravel_index(scores.argmax(), scores.shape) == (3476, 0)


def test_sinet_cuts_out_the_portrait(models):
    path, feeds = pictured(models, "sinet-portrait")
    [mask] = checked_run(Session(path), path, feeds)
    assert 0.1 < (mask[0, 1] > 0.5).mean() < 0.9


def test_yunet_takes_many_sizes_and_batches_in_one_session(models):
    session = Session(models / "onnx" / "yunet-n-dynamic.onnx")
    for size, batch in ((320, 320), 1), ((96, 160), 3), ((32, 32), 2), ((480, 352), 2), ((320, 320), 1):
        files = ("astronaut.png", "chelsea.png", "page.png")[:batch]
        checked_run(session, *pictured(models, "yunet-n-dynamic", size, files))
