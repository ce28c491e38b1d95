"""MediaPipe's custom operators. Of LiteRT's kernels, only XNNPACK's know them."""

import struct

import numpy as np
import pytest

from lanewise import Session
from support.compare import assert_all_close
from support.lite import XNNPACK, Lite, run_litert

SAME, VALID = 1, 2


def pool_options(padding, height, width):
    return struct.pack("<10i", padding, width, height, width, height, *[0] * 5)


@pytest.mark.parametrize(("padding", "size"), [(SAME, (8, 18)), (VALID, (9, 19))])
def test_transposed_convolution_with_bias(device, padding, size):
    net = Lite()
    inputs = net.input(1, 4, 6, 3), net.normal(5, 3, 4, 3), net.normal(5)
    custom = struct.pack("<3i", padding, 3, 2)
    model = net.model(net.node("Convolution2DTransposeBias", *inputs, custom=custom, shape=(1, *size, 5)))
    assert_all_close(device.run(device.session(model), net.feeds), run_litert(model, net.feeds, XNNPACK), 1e-5)


def test_unpooling_puts_each_maximum_back(device):
    net, custom = Lite(), pool_options(SAME, 2, 3)
    x = net.input(2, 4, 9, 5)
    peaks, places = net.node("MaxPoolingWithArgmax2D", x, custom=custom, outputs=2)
    model = net.model(net.node("MaxUnpooling2D", peaks, places, custom=custom))
    [result] = device.run(device.session(model), net.feeds).values()
    tiles = net.feeds[x.name].reshape(2, 2, 2, 3, 3, 5)
    expected = np.where(tiles == tiles.max(axis=(2, 4), keepdims=True), tiles, 0)
    np.testing.assert_array_equal(result, expected.reshape(2, 4, 9, 5))


@pytest.mark.parametrize(("padding", "peaks", "places"), [(SAME, [-2, -1], [1, 2]), (VALID, [-2], [1])])
def test_pooling_gives_the_first_maximum_and_ignores_padding(padding, peaks, places):
    net = Lite()
    x = net.given(np.float32([[-5, -2, -4], [-2, -3, -1]]).reshape(1, 2, 3, 1))
    model = net.model(*net.node("MaxPoolingWithArgmax2D", x, custom=pool_options(padding, 2, 2), outputs=2))
    assert [each.ravel().tolist() for each in Session(model).run(net.feeds).values()] == [peaks, places]
