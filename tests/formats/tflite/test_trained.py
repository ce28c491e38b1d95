"""Public TFLite models, against LiteRT. docs/tflite.md states the measures; `pytest -s` prints the figures."""

from itertools import combinations

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from lanewise import Session
from support.compare import assert_all_close, error
from support.lite import BUILTIN, REFERENCE, XNNPACK, packed, run_litert
from support.manifest import pictures

IMAGES = "astronaut.png", "chelsea.png", "page.png"


def opened(models, name):
    model = (models / "tflite" / f"{name}.tflite").read_bytes()
    return model, Session(model)


def generated_run(session, feeds):
    outputs = session.run(feeds)
    assert {step.backend for step in session.placement} == {"cpu"}
    return outputs


@pytest.mark.parametrize(
    "name", ["blazeface-short-fp16", "portrait-slimnet", "selfie-seg-fp16", "ultraface-rfb320-s2b"]
)
def test_a_float_model(models, name):
    (model, session), feeds = opened(models, name), pictures(models, f"tflite/{name}.tflite")
    assert_all_close(generated_run(session, feeds), run_litert(model, feeds, XNNPACK), 2e-4)


def test_ultraface_finds_the_face_with_a_dilated_convolution(models):
    _, session = opened(models, "ultraface-rfb320-s2b")
    _, scores = session.run(pictures(models, "tflite/ultraface-rfb320-s2b.tflite")).values()
    assert (scores[0, :, 1].argmax(), scores[0, 3737, 1]) == (3737, pytest.approx(1, abs=1e-4))
    assert not [step for step in session.placement if "BatchToSpace" in step.op]


def test_yolox_finds_the_person(models):
    _, session = opened(models, "yolox-nano-dynrange")
    [[anchors]] = session.run(pictures(models, "tflite/yolox-nano-dynrange.tflite")).values()
    scores = anchors[:, 4:5] * anchors[:, 5:]
    assert np.unravel_index(scores.argmax(), scores.shape) == (3476, 0)
    assert scores.max() == pytest.approx(0.923, abs=0.005)


def noise(info, spread):
    random, shape = np.random.default_rng(0), [size or 1 for size in info.shape]
    values = random.standard_normal((64, *shape)) * spread + (info.zero_point or 0)
    return [{info.name: each.astype(info.dtype)} for each in (abs(values) if info.dtype == np.uint8 else values)]


def results(run, inputs, info):
    """The first output for every input, with its zero point taken off."""
    return np.stack([next(iter(run(feeds).values())) for feeds in inputs]).astype(float) - (info.zero_point or 0)


def share_of_other_labels(actual, expected):
    return (actual != expected).mean()


@pytest.mark.parametrize(
    ("name", "spread", "distance"),
    [
        ("deeplabv3-mnv2-dm05-uint8", None, share_of_other_labels),
        ("movenet-lightning-int8", None, error),
        ("yolox-nano-dynrange", None, error),
        ("kws-dscnn-int8", 5, error),
        ("kws-dscnn-hybrid", 3, error),
    ],
)
def test_a_quantised_model_is_as_near_to_litert_as_its_kernels_are_to_each_other(models, name, spread, distance):
    model, session = opened(models, name)
    [given], [output] = session.inputs, session.outputs
    file = f"tflite/{name}.tflite"
    inputs = noise(given, spread) if spread else [pictures(models, file, images=[image]) for image in IMAGES]
    ours = results(lambda feeds: generated_run(session, feeds), inputs, output)
    theirs = [
        results(lambda feeds, kernels=kernels: run_litert(model, feeds, kernels), inputs, output)
        for kernels in (XNNPACK, BUILTIN, REFERENCE)
    ]
    own = max(distance(*pair) for pair in combinations(theirs, 2))
    print(f"{name}: {distance(ours, theirs[0]):.4f} against {own:.4f}")
    assert distance(ours, theirs[0]) <= own


def in_floats(model):
    """A float model that quantises to this one: each weight is drawn from the values that round to it."""
    file, random = schema.ModelT.InitFromPackedBuf(model, 0), np.random.default_rng(0)
    for tensor in file.subgraphs[0].tensors:
        if tensor.quantization and tensor.quantization.scale is not None:
            if (buffer := file.buffers[tensor.buffer]).data is not None:
                steps = buffer.data.view(np.int8 if tensor.type == schema.TensorType.INT8 else np.int32)
                weights = (steps + random.uniform(-0.5, 0.5, steps.shape)) * tensor.quantization.scale
                buffer.data = weights.astype(np.float32).view(np.uint8)
            tensor.type, tensor.quantization = schema.TensorType.FLOAT32, None
    for code in file.operatorCodes:
        if code.builtinCode == schema.BuiltinOperator.QUANTIZE:
            code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.CAST
        code.version = 1
    for operator in file.subgraphs[0].operators:
        operator.intermediates = None
    return packed(file)


def test_the_quantised_lstm_is_nearer_to_litert_than_a_float_original_is(models):
    """LiteRT has one kernel for this LSTM, so there is no second path to measure by."""
    model, session = opened(models, "lstm-mnist-int8")
    [given], [output], twin = session.inputs, session.outputs, in_floats(model)
    inputs = noise(given, 50)
    ours = results(lambda feeds: generated_run(session, feeds), inputs, output)
    theirs = results(lambda feeds: run_litert(model, feeds, XNNPACK), inputs, output)
    reals = [{given.name: (feeds[given.name] - np.float32(given.zero_point)) * given.scale} for feeds in inputs]
    floats = np.stack([run_litert(twin, feeds)[output.name] for feeds in reals]) / output.scale
    print(f"lstm-mnist-int8: {error(ours, theirs):.4f} against {error(floats, theirs):.4f}")
    assert error(ours, theirs) <= error(floats, theirs) < 0.2
