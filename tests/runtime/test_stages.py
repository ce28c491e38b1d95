"""Sizes that change from run to run, and sizes that the data decides."""

import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lanewise
from support.compare import assert_all_close, run_onnxruntime
from support.net import Net, Open
from support.text import assert_runs_agree, normal, parse


def detector():
    """Pads, convolves, suppresses boxes, and then runs a head on those that are left."""
    net = Net()
    picture, count = net.input(1, 3, Open("height", (1, 1)), Open("width", (1, 1))), Open("boxes", (1, 1))
    boxes, scores = net.input(1, count, 4), net.input(1, 1, count)
    features = net.Relu(net.Conv(net.Pad(picture, [0, 0, 0, 0, 0, 0, 2, 2]), net.normal(8, 3, 3, 3)))
    kept = net.NonMaxSuppression(boxes, scores, [1000], [0.5], [0.0])
    chosen = net.Gather(net.Squeeze(boxes, [0]), net.Gather(kept, 2, axis=1))
    pooled = net.RoiAlign(features, chosen, net.Gather(kept, 0, axis=1), output_height=2, output_width=2)
    return net.model(chosen, net.Softmax(net.MatMul(net.Flatten(pooled), net.normal(32, 5) / 20)))


def scene(seed, shift=1):
    random = np.random.default_rng(seed)
    height, width, count = random.integers(10, 40, 3)
    boxes = np.sort(random.uniform(0, 10, (1, count, 2, 2)), axis=2).reshape(1, count, 4).astype(np.float32)
    return {"x0": normal(1, 3, height, width), "x1": boxes, "x2": normal(1, 1, count) + shift}


def test_a_detector_finds_many_boxes_or_none(device):
    assert_runs_agree(device, detector(), scene(0), scene(1, shift=-9), scene(2), scene(3, shift=-9))


def test_a_new_size_or_count_is_not_traced_again(traces):
    session = lanewise.Session(detector())
    counts = {len(next(iter(session.run(scene(seed)).values()))) for seed in range(30)}
    assert len(counts) > 5
    assert len(traces) == 2


def test_an_input_that_sets_a_shape_is_not_traced_again(traces):
    model = parse("net (float[N] x, int64[1] k) => (top, at) { top, at = TopK(x, k) }")
    session = lanewise.Session(model)
    for k in 3, 9, 2, 3:
        feeds = {"x": normal(20), "k": np.array([k])}
        assert_all_close(session.run(feeds), run_onnxruntime(model, feeds), 0)
    assert len(traces) == 1
    with pytest.raises(lanewise.ShapeError, match="top 21 of 20"):
        session.run({"x": normal(20), "k": [21]})


def test_a_range_of_floats_up_to_a_size_is_not_traced_again(traces):
    net = Net()
    limit = net.Cast(net.Size(net.input(Open("n", (5, 8)))), to=1)
    model = net.model(net.Range(0.5, limit, 0.75))
    session = lanewise.Session(model)
    for feeds in net.feeds:
        assert_all_close(session.run(feeds), run_onnxruntime(model, feeds), 1e-6)
    assert len(traces) == 1


def test_a_shape_may_be_computed_from_data(device):
    model = parse("""
    net (float[N] x) => (y) {
        peak = ReduceMax(x)
        limit = Cast <to = 7> (peak)
        y = Expand(peak, limit)
    }""")
    assert_runs_agree(device, model, *({"x": np.float32(x)} for x in ([1, 5.5], [3, 2], [0.5], [1, 5.5])))
    with pytest.raises(lanewise.LanewiseError, match=r"over the limit|out of range on the GPU"):
        device.session(model).run({"x": np.float32([1e15])})


def test_no_result_depends_on_what_ran_before():
    net = Net()
    loose = Open("n", (1, 1))
    model = net.model(net.ReduceSum(net.MatMul(net.input(loose, 40), net.input(40, loose)), [1]))
    runs = [{"x0": normal(rows, 40), "x1": normal(40, columns)} for rows, columns in ((9, 70), (33, 33), (1, 1))]
    for source, feeds in (model, runs), (detector(), [scene(0), scene(1, shift=-9), scene(2)]):
        session = lanewise.Session(source)
        for each in feeds + feeds[::-1]:
            assert_all_close(session.run(each), lanewise.Session(source).run(each), 0)


def test_threads_share_a_session():
    session, scenes = lanewise.Session(detector()), [scene(seed, shift=1 - seed % 5) for seed in range(150)]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(session.run, scenes))
    alone = lanewise.Session(detector())
    for feeds, outputs in zip(scenes, results, strict=True):
        assert_all_close(outputs, alone.run(feeds), 0)


def test_many_shapes_leave_memory_flat():
    session, held = lanewise.Session(detector()), []
    session.run(scene(0))
    tracemalloc.start()
    for seeds in range(200), range(200, 1000):
        for seed in seeds:
            session.run(scene(seed))
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] - held[0] < 100_000


def test_outputs_that_pass_through_a_cut_belong_to_the_caller():
    model = parse("net (float[N] x) => (a, b, c) { a = Identity(x) b = NonZero(x) c = Identity(b) }")
    x = np.float32([0, 1, 2])
    a, b, c = lanewise.Session(model).run({"x": x}).values()
    assert not np.shares_memory(a, x)
    assert not np.shares_memory(b, c)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = ReduceSum(x)",
        "y = ReduceMax <axes = [0]> (x)",
        "t = Transpose(x) y = MatMul(t, x)",
        "y = Softmax(x)",
        "t = Relu(x) y = Concat <axis = 0> (t, other, x)",
        "y = NonZero(x)",
        "t = Shape(x) y = ConstantOfShape(t)",
        "y, a, b, c = Unique(x)",
        "one = Constant <value_ints = [1]> () t, y = TopK(x, one)",
        "t = ArgMax <axis = 1, keepdims = 0> (x) y = Gather <axis = 1> (other, t)",
        "pads = Constant <value_ints = [1, 1, 1, 1]> () y = Pad(x, pads)",
    ],
)
def test_empty_tensors(device, nodes):
    model = parse(f"net (float[N, M] x, float[2, M] other) => (y) {{ {nodes} }}", opset=17)
    runs = ({"x": normal(n, m), "other": normal(2, m)} for n, m in ((0, 3), (2, 3), (0, 5)))
    assert_runs_agree(device, model, *runs)


@pytest.mark.parametrize("attributes", ["", "<sorted = 0>", "<axis = 1>", "<axis = 0, sorted = 0>"])
def test_unique(device, attributes):
    model = parse(
        f"net (int64[N, M] x) => (y, at, back, counts) {{ y, at, back, counts = Unique {attributes} (x) }}"
    )
    random = np.random.default_rng(0)
    assert_runs_agree(
        device, model, *({"x": random.integers(-1, 2, shape)} for shape in ((12, 2), (2, 12), (1, 1)))
    )


def test_top_k_puts_nan_above_infinity_and_holds_both_zeros_equal(device):
    model = parse("net (float[6] x) => (at) { k = Constant <value_ints = [6]> () top, at = TopK(x, k) }")
    outputs = device.session(model).run({"x": np.float32([-0.0, np.inf, -np.nan, 0.0, -np.inf, np.nan])})
    assert outputs["at"].tolist() == [2, 5, 1, 0, 3, 4]


@pytest.mark.parametrize(
    ("box", "image"), [([0, 0, 1, 1], 2), ([0, 0, 1, 1], -1), ([0, np.nan, 1, 1], 0), ([0, 0, 1e9, 1], 0)]
)
def test_roi_align_refuses_a_bad_box(device, box, image):
    model = parse(
        "net (float[2, 3, 4, 4] x, float[1, 4] box, int64[1] image) => (y) { y = RoiAlign(x, box, image) }"
    )
    with pytest.raises(lanewise.InputError, match="box 0 is not finite"):
        device.session(model).run({"x": normal(2, 3, 4, 4), "box": np.float32([box]), "image": [image]})


def test_a_recurrent_layer_over_no_steps_gives_its_initial_state(device):
    net = Net()
    x, state = net.input(Open("steps", (0, 0)), 2, 3), net.input(1, 2, 5)
    every, last = net.GRU(
        x, net.normal(1, 15, 3), net.normal(1, 15, 5), None, None, state, hidden_size=5, outputs=2
    )
    outputs = device.session(net.model(every, last)).run(net.feeds[0])
    assert outputs[every].shape == (0, 1, 2, 5)
    np.testing.assert_array_equal(outputs[last], net.feeds[0][state])


def test_silero_vad_streams_in_one_stage(models, traces):
    path, random = models / "onnx" / "silero-vad-v5.onnx", np.random.default_rng(0)
    session = lanewise.Session(path)
    for rate, width in (16000, 576), (8000, 288):
        ours = theirs = np.zeros((2, 1, 128), np.float32)
        for _ in range(5):
            feeds = {"input": random.normal(0, 0.1, (1, width)).astype(np.float32), "sr": np.array(rate)}
            outputs = session.run(feeds | {"state": ours})
            expected = run_onnxruntime(path, feeds | {"state": theirs})
            assert_all_close(outputs, expected, 1e-4)
            ours, theirs = outputs["stateN"], expected["stateN"]
    assert len(traces) == 2
