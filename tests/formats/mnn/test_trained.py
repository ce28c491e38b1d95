"""Public MNN models on real pictures. docs/mnn.md states the measures; `pytest -s` prints the figures."""

import itertools

import pytest

from lanewise import Session
from support.compare import assert_all_close, error
from support.manifest import pictures
from support.mnn import run_mnn

IMAGES = "astronaut.png", "chelsea.png", "page.png"


def generated_run(models, name, **picture):
    """The outputs, and what gives MNN's for the same inputs."""
    path, feeds = models / "mnn" / f"{name}.mnn", pictures(models, f"mnn/{name}.mnn", **picture)
    session = Session(path)
    outputs = session.run(feeds)
    assert {step.backend for step in session.placement} == {"cpu"}
    return outputs, lambda: run_mnn(path, feeds, outputs)


def float_run(models, name, **picture):
    outputs, oracle = generated_run(models, name, **picture)
    expected = oracle()
    print(f"{name}: {max(error(outputs[each], expected[each]) for each in outputs):.1e}")
    assert_all_close(outputs, expected, 2e-4)
    return outputs


def best_face(outputs):
    scores = outputs["scores"][0, :, 1]
    return scores.argmax(), scores.max()


def test_ultraface_finds_the_face(models):
    assert best_face(float_run(models, "ultraface-rfb320")) == (3737, pytest.approx(1, abs=1e-4))


def test_the_plate_classifier(models):
    [scores] = float_run(models, "hyperlpr-cls").values()
    assert scores.sum() == pytest.approx(1)


@pytest.mark.parametrize("size", [None, (96, 224)])
def test_the_text_detector_finds_text(models, size):
    [likelihood] = float_run(models, "ppocrv5-det-fp16", size=size).values()
    assert 0.02 < (likelihood > 0.5).mean() < 0.5


def test_the_recogniser_reads_the_heading(models):
    [[scores]] = float_run(models, "ppocrv5-rec-en").values()
    characters = ["", *(models / "mnn" / "ppocrv5-en-keys.txt").read_text("utf-8").splitlines(), " "]
    text = "".join(characters[index] for index, _ in itertools.groupby(scores.argmax(axis=1)))
    assert text.strip() == "Region-based segmentation"


def test_the_int8_face_detector_is_near_to_mnn(models):
    """On these pictures its float original is at least 0.0046 from MNN in scores, and 0.14 in boxes."""
    outputs, _ = generated_run(models, "ultraface-slim320-int8-admm")
    assert best_face(outputs) == (4228, pytest.approx(0.998, abs=0.002))
    for image in IMAGES:
        outputs, oracle = generated_run(models, "ultraface-slim320-int8-admm", images=[image])
        errors = {name: error(outputs[name], expected) for name, expected in oracle().items()}
        print(image, errors)
        assert errors["scores"] < 0.0046
        assert errors["boxes"] < 0.03


def test_the_int8_detector_that_mnn_no_longer_opens_finds_the_face_of_its_float_original(models):
    (outputs, _), (original, _) = (generated_run(models, f"ultraface-rfb320{each}") for each in ("-int8-kl", ""))
    print(best_face(outputs), {name: error(outputs[name], original[name]) for name in original})
    anchor, score = best_face(outputs)
    assert min(score, original["scores"][0, anchor, 1], outputs["scores"][0, 3737, 1]) > 0.99
    assert error(outputs["scores"], original["scores"]) < 0.03
