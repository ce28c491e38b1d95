import numpy as np
import pytest
from flatbuffers import flexbuffers

from lanewise import Session, UnsupportedError
from support.compare import assert_close
from support.lite import Lite, run_litert

ANCHORS, CLASSES, MOST = 60, 4, 10


def post_process(net, codes, scores, anchors, **settings):
    settings = {"max_detections": MOST, "max_classes_per_detection": 1, "num_classes": CLASSES, **settings}
    settings |= {"nms_iou_threshold": 0.4, "y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    op, custom = "TFLite_Detection_PostProcess", flexbuffers.Dumps(settings)
    return net.model(*net.node(op, codes, scores, anchors, outputs=4, dtype=np.float32, custom=custom))


def assert_same_detections(session, model, feeds, each=1):
    """LiteRT leaves what follows the last detection unwritten."""
    (*actual, count), (*expected, wanted) = session.run(feeds).values(), run_litert(model, feeds).values()
    assert_close(count, wanted, 0)
    filled = int(count.item()) * each
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.shape == theirs.shape
        assert_close(ours[:, :filled], theirs[:, :filled], 1e-6)
        assert not ours[:, filled:].any()
    return int(count.item())


@pytest.mark.parametrize(
    "settings",
    [{}, {"max_classes_per_detection": 2}, {"use_regular_nms": True, "detections_per_class": 3}],
    ids=str,
)
@pytest.mark.parametrize("background", [0, 1])
def test_ssd_post_processing(settings, background):
    net = Lite()
    codes, scores = net.input(1, ANCHORS, 4), net.input(1, ANCHORS, CLASSES + background)
    anchors = net.random.uniform(0.2, 0.8, (ANCHORS, 4)).astype(np.float32)
    model = post_process(net, codes, scores, anchors, nms_score_threshold=0.5, **settings)
    session, counts = Session(model), []
    for shift in 2, -1.7, -9:
        feeds = net.feeds | {scores.name: net.feeds[scores.name] + shift}
        counts.append(assert_same_detections(session, model, feeds, settings.get("max_classes_per_detection", 1)))
    assert MOST == counts[0] > counts[1] > counts[2] == 0


@pytest.mark.parametrize("threshold", [0.0, 0.5])
def test_quantised_scores_that_tie_and_equal_the_threshold(threshold):
    net = Lite()
    codes = net.given(net.random.integers(0, 255, (1, ANCHORS, 4), np.uint8), scale=0.02, zero_point=128)
    scores = net.given((net.normal(1, ANCHORS, CLASSES) > 2).astype(np.uint8), scale=0.5)
    anchors = net.weight(net.random.integers(20, 80, (ANCHORS, 4), np.uint8), scale=0.01)
    model = post_process(net, codes, scores, anchors, nms_score_threshold=threshold)
    assert assert_same_detections(Session(model), model, net.feeds) > 2


def suppression(net, version, *softness):
    corners = net.random.random((ANCHORS, 2), np.float32)
    boxes = net.given(np.hstack([corners, corners + 0.5]))
    results = [net.tensor([20], np.int32), *[net.tensor([20]) for _ in softness], net.tensor([], np.int32)]
    op = f"NON_MAX_SUPPRESSION_V{version}"
    return net.model(*net.node(op, boxes, net.input(ANCHORS), 20, 0.3, 0.1, *softness, outputs=results))


@pytest.mark.parametrize("arguments", [(4,), (5, 0.0)])
def test_suppression(arguments):
    net = Lite()
    model = suppression(net, *arguments)
    for ours, theirs in zip(
        Session(model).run(net.feeds).values(), run_litert(model, net.feeds).values(), strict=True
    ):
        assert_close(ours, theirs, 0)


def test_soft_suppression_is_refused():
    with pytest.raises(UnsupportedError, match="soft"):
        Session(suppression(Lite(), 5, 0.5))
