"""Small networks of the kinds that get exported. Each function gives a model and its feeds."""

import numpy as np

from support.net import Net, Open


def classifier():
    net = Net()
    features = net.Flatten(net.GlobalAveragePool(_backbone(net)))
    return net.model(net.Softmax(net.Gemm(features, net.normal(32, 10) / 6, net.normal(10)))), net.feeds[0]


def fast_rcnn():
    net = Net()
    features, corners = _backbone(net), np.sort(net.random.random((20, 2, 2)) * [63, 47], axis=1)
    boxes = net.given(np.hstack([np.zeros((20, 1)), corners.reshape(20, 4)]).astype(np.float32))
    pooled = net.Flatten(net.MaxRoiPool(features, boxes, pooled_shape=[3, 3], spatial_scale=0.25))
    hidden = net.Relu(net.Gemm(pooled, net.normal(288, 64) / 17))
    scores, offsets = net.Softmax(net.Gemm(hidden, net.normal(64, 5) / 8)), net.Gemm(hidden, net.normal(64, 20))
    return net.model(scores, offsets), net.feeds[0]


def int8_network():
    """Its scales are powers of two, which round alike everywhere."""
    net = Net()

    def integers(*shape):
        return net.random.integers(-60, 60, shape).astype(np.int8)

    activations, weights = (2.0**-4, np.int8(-3)), (2.0**-8, np.int8(0))
    x = net.input(1, 8, 14, 14, make=integers)
    for outputs, depth, size, group in (24, 8, 3, 1), (24, 1, 3, 24), (10, 24, 1, 1):
        filters, bias = integers(outputs, depth, size, size), integers(outputs).astype(np.int32)
        x = net.QLinearConv(x, *activations, filters, *weights, *activations, bias, group=group)
    y = net.QLinearMatMul(net.Reshape(x, [10, 100]), *activations, integers(100, 7), *weights, *activations)
    return net.model(y, net.DequantizeLinear(y, *activations)), net.feeds[0]


def _backbone(net):
    x = net.Relu(_convolve(net, net.input(1, 3, Open("height", (48, 0)), 64), 3, 32, 3, stride=2))
    x = net.MaxPool(net.Relu(_convolve(net, x, 32, 32, 3)), kernel_shape=[2, 2], strides=[2, 2])
    wide = net.Clip(_convolve(net, x, 32, 96, 1), 0.0, 6.0)
    return net.Add(x, _convolve(net, net.HardSwish(_convolve(net, wide, 96, 96, 3, group=96)), 96, 32, 1))


def _convolve(net, x, inputs, outputs, size, stride=1, group=1):
    weights = net.normal(outputs, inputs // group, size, size) / (size * (inputs // group) ** 0.5)
    return net.Conv(x, weights, net.normal(outputs), group=group, pads=[size // 2] * 4, strides=[stride] * 2)
