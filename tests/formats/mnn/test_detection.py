"""The last steps of detectors, against MNN."""

import numpy as np
import pytest

from support.mnn_net import CAFFE, NC4HW4, TENSORFLOW, MnnNet, Table, blob


def priors(net, **fields):
    sizes = {"minSizes": [8.0, 14.0], "maxSizes": [12.0, 20.0], "aspectRatios": [2.0, 1.0, 3.0]}
    table = Table("PriorBox", variances=[0.1, 0.1, 0.2, 0.2], offset=0.5, **sizes, **fields)
    return net.PriorBox(net.picture(1, 2, 3, 4), net.picture(1, 3, 30, 48), table)


@pytest.mark.parametrize(
    "fields", [{}, {"flip": True, "clip": True}, {"imageWidth": 40, "imageHeight": 20, "stepWidth": 8}], ids=str
)
def test_prior_boxes(agrees, fields):
    net = MnnNet(CAFFE)
    agrees(net, priors(net, **fields))


@pytest.mark.parametrize("refined", [False, True])
@pytest.mark.parametrize(("most", "floor"), [(10, 0.3), (200, 0.95)])
def test_detection_output(agrees, most, floor, refined):
    net, count = MnnNet(CAFFE), 3 * 4 * 8

    def scores(classes):
        return net.given(net.random.random((1, count * classes, 1, 1), np.float32), NC4HW4)

    inputs = [net.picture(1, count * 4, 1, 1), scores(3), priors(net)]
    inputs += [scores(2), net.picture(1, count * 4, 1, 1)] if refined else []
    table = Table("DetectionOutput", classCount=3, nmsThreshold=0.3, keepTopK=most, confidenceThreshold=floor)
    [rows] = agrees(net, net.DetectionOutput(*inputs, table))
    assert 1 < rows.shape[2] <= most


@pytest.mark.parametrize(("considered", "most"), [(40, 30), (0, 8)])
def test_proposals(agrees, considered, most):
    net = MnnNet(CAFFE)
    anchors = {"featStride": 8, "baseSize": 8, "ratios": blob([0.5, 1.0, 2.0]), "scales": blob([1.0, 3.0])}
    table = Table("Proposal", preNmsTopN=considered, afterNmsTopN=most, nmsThreshold=0.4, minSize=4, **anchors)
    picture = net.given(np.float32([32, 40, 1.5]).reshape(1, 3, 1, 1), NC4HW4)
    agrees(net, net.Proposal(net.picture(1, 12, 4, 5), net.picture(1, 24, 4, 5), picture, table))


@pytest.mark.parametrize(("boxes", "scores"), [((20, 4), (20,)), ((2, 20, 4), (2, 3, 20))])
@pytest.mark.parametrize("limits", [(3, 0.5), (50, 0.1, 0.0)])
def test_non_maximum_suppression(agrees, boxes, scores, limits):
    net = MnnNet(TENSORFLOW)
    [kept] = agrees(net, net.NonMaxSuppressionV2(net.input(*boxes), net.input(*scores), *limits))
    assert len(kept) >= 3


def test_post_process(agrees):
    net = MnnNet(TENSORFLOW)
    limits = {"maxDetections": 5, "maxClassesPerDetection": 1, "nmsScoreThreshold": 0.2, "iouThreshold": 0.4}
    table = Table("DetectionPostProcessParam", numClasses=3, centerSizeEncoding=[10.0, 9.0, 5.0, 4.0], **limits)
    anchors = net.random.random((30, 4), np.float32)
    agrees(net, *net.DetectionPostProcess(net.input(1, 30, 4), net.input(1, 30, 4), anchors, table, outputs=4))
