"""Faults that other engines have shipped. Each stands for its whole kind, and runs on every backend."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto

import lanewise
from support.compare import assert_all_close, run_onnxruntime
from support.net import Net, Open


def run(device, net, output):
    return device.run(device.session(net.model(output)), net.feeds[0])[output]


@pytest.mark.parametrize("convention", ["caffe", "acl"])
def test_roi_pooling_of_negative_features_gives_the_negative_maximum(device, convention):
    x = -np.arange(1, 2 * 3 * 16 + 1, dtype=np.float32).reshape(2, 3, 4, 4)
    boxes = [[1, 1, 1, 3, 3], [0, 2, 1, 3, 3]]
    pooled = lanewise.ops.roi_pool(x, boxes, 1, 1.0, convention, **device.options)
    assert_array_equal(pooled[:, :, 0, 0], [x[1, :, 1, 1], x[0, :, 1, 2]])


def test_boxes_without_an_image_column_are_refused(device):
    with pytest.raises(lanewise.LanewiseError, match="image column"):
        lanewise.ops.roi_pool(np.zeros((1, 2, 4, 4)), np.zeros((3, 4)), 2, 1.0, **device.options)


def test_batch_to_space_takes_rank_three(device):
    x = np.arange(4, dtype=np.float32).reshape(2, 2, 1)
    assert_array_equal(lanewise.ops.batch_to_space_nd(x, [2], [[0, 0]], **device.options), [[[0], [2], [1], [3]]])


def test_space_to_batch_pads_a_reused_buffer_with_zeros(device):
    for size in (6, 2):
        x = np.full((1, size, size, 3), 7, np.float32)
        blocks = lanewise.ops.space_to_batch_nd(x, [2, 2], [[1, 1], [2, 0]], **device.options)
    assert ((blocks == 7).sum(), (blocks == 0).sum()) == (12, 36)


def test_matmul_keeps_the_shapes_of_empty_and_vector_operands(device):
    assert lanewise.ops.matmul(np.ones((0, 2)), np.ones(2), **device.options).shape == (0,)
    dot = lanewise.ops.matmul([1.0, 2.0, 3.0], [4.0, 5.0, 6.0], **device.options)
    assert (dot.shape, dot) == ((), 32)


def test_average_pool_does_not_count_the_padding_that_ceil_mode_adds(device):
    net = Net()
    x = net.given(np.arange(1, 17, dtype=np.float32).reshape(1, 1, 4, 4))
    y = net.AveragePool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1, count_include_pad=1)
    assert run(device, net, y)[0, 0, -1, -1] == 4.0


def test_nearest_resize_rounds_exact_halves_as_asked(device):
    """The centres of positions 1 and 4 are exactly 4.5 and 14.5."""
    net = Net()
    x = net.given(np.arange(20, dtype=np.float32))
    y = net.Resize(x, None, None, [6], mode="nearest", nearest_mode="round_prefer_ceil")
    assert_array_equal(run(device, net, y), [1, 5, 8, 11, 15, 18])


def test_zero_padding_before_max_pool_counts_as_zeros(device):
    net = Net()
    padded = net.Pad(net.given(np.full((1, 1, 3, 3), -2, np.float32)), [0, 0, 1, 1] * 2)
    pooled = run(device, net, net.MaxPool(padded, kernel_shape=[3, 3]))
    assert_array_equal(pooled[0, 0], [[0, 0, 0], [0, -2, 0], [0, 0, 0]])


def test_the_variance_of_many_halves_is_finite(device):
    net = Net()
    x = net.given((net.normal(1, 32, 64, 64) * 4).astype(np.float16))
    y = net.Cast(net.LayerNormalization(x, np.ones(1, np.float16), axis=1), to=TensorProto.FLOAT)
    assert device.session(net.model(y)).run(net.feeds[0])[y].std() == pytest.approx(1, abs=1e-2)


def _mixed_network(net, channels, batch, height, width):
    x = net.input(batch, channels, height, width)
    y = net.Conv(x, net.normal(channels, channels, 3, 3) / 4, pads=[1] * 4)
    y = net.Conv(net.Log(net.Softplus(y)), net.normal(channels, 1, 3, 3), group=channels, pads=[1] * 4)
    joined = net.Concat(y, net.MaxPool(net.Neg(net.Abs(x)), kernel_shape=[3, 3], pads=[1] * 4), axis=1)
    return net.model(joined, net.Softmax(joined, axis=1), net.ReduceMax(net.Sub(joined, 99.0), [1]))


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("channels", [1, 3, 5, 13, 17])
def test_no_padding_lane_reaches_a_result(device, channels, batch):
    net = Net()
    model = _mixed_network(net, channels, batch, 5, 6)
    assert_all_close(device.run(device.session(model), net.feeds[0]), run_onnxruntime(model, net.feeds[0]), 1e-4)


def test_a_session_forgets_earlier_shapes(device):
    net = Net()
    model = _mixed_network(net, 33, Open("batch", (1, 3)), Open("height", (19, 2)), Open("width", (30, 5)))
    session = device.session(model)
    for feeds in (*net.feeds, net.feeds[0]):
        assert_all_close(device.run(session, feeds), device.run(device.session(model), feeds), within=0)
