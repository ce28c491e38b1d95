"""Models that compute in int8. Rounding may land one step from MNN's, and seldom does."""

import numpy as np
import pytest

from lanewise import Session
from support.mnn import run_mnn
from support.mnn_net import NC4HW4, MnnNet, Table, convolution


def integers(net, *shape):
    return net.random.integers(-127, 128, shape, np.int8)


def scales(values, **fields):
    return Table("QuantizedFloatParam", tensorScale=np.float32(values), **fields)


def assert_within_a_step(device, tmp_path, net, y, step):
    path = tmp_path / "net.mnn"
    path.write_bytes(net.model(y))
    actual, expected = device.run(device.session(path), net.feeds)[y], run_mnn(path, net.feeds, [y])[y]
    steps = abs(actual - expected) / step
    assert len(np.unique(expected)) > 10
    assert steps.max() < 1.01
    assert steps.mean() < 0.05


@pytest.mark.parametrize(("op", "group"), [("ConvInt8", 1), ("DepthwiseConvInt8", 8)])
@pytest.mark.parametrize("relu", [False, True])
def test_tensors_that_are_int8_by_type(device, tmp_path, op, group, relu):
    net = MnnNet()
    x = net.FloatToInt8(net.picture(1, 8, 6, 7), scales(np.linspace(0, 60, 8), clampMin=-100))
    bias, factors = net.random.integers(-999, 999, 8, np.int32), np.linspace(1, 2, 8, dtype=np.float32) / 600
    int8 = Table(
        "QuantizedFloatParam", weight=integers(net, 8, 8 // group, 9), bias=bias, scale=factors, clampMax=90
    )
    x = net.node(op, x, convolution(8, 8, (3, 3), int8=int8, group=group, padX=1, relu=relu))
    if relu:
        # On x86, MNN takes a negative int8 for the larger one.
        x = net.Pooling(x, Table("Pool", kernelX=2, kernelY=2, strideX=1, strideY=1))
    assert_within_a_step(device, tmp_path, net, net.Int8ToFloat(x, scales([0.25])), 0.25)


def test_zero_points_that_are_folded_into_the_bias(device, tmp_path):
    net = MnnNet()
    x = net.FloatToInt8(net.picture(1, 8, 6, 7), scales([30], zeroPoint=11))
    bias, factors = net.random.integers(-9999, 9999, 8, np.int32), np.full(8, 0.001, np.float32)
    fields = {
        "weight": integers(net, 8, 8, 9),
        "bias": bias,
        "scale": factors,
        "zeroPoint": 11,
        "outputZeroPoint": -20,
    }
    x = net.ConvInt8(x, convolution(8, 8, (3, 3), int8=Table("QuantizedFloatParam", **fields), padX=1, relu=True))
    assert_within_a_step(device, tmp_path, net, net.Int8ToFloat(x, scales([0.5], zeroPoint=-20)), 0.5)


def quantized_convolution(net, x, op="Convolution", **common):
    coding = Table(
        "IDSTQuan", type=4, buffer=integers(net, 8, 8), alpha=np.full(8, 0.004, np.float32), quantScale=1.0
    )
    int8 = Table("QuantizedFloatParam")
    return net.node(op, x, convolution(8, 8, coding=coding, int8=int8, bias=net.normal(8), **common))


@pytest.mark.parametrize("op", ["Convolution", "ConvInt8"])
def test_floats_with_a_scale_each(device, tmp_path, op):
    net = MnnNet()
    x = net.describe(net.picture(1, 8, 6, 7), scale=0.02, zero=5.0)
    x = net.describe(quantized_convolution(net, x, op), scale=0.03, zero=-40.0, min=-100.0)
    y = net.describe(net.BinaryOp(x, x, Table("BinaryOp", opType=0)), scale=0.07)
    assert_within_a_step(device, tmp_path, net, net.ReLU6(y, Table("Relu6", minValue=-9.0, maxValue=9.0)), 0.07)


def test_an_int8_input_gives_an_int8_output_with_its_scale():
    def model(given):
        net = MnnNet()
        x = net.describe(net.given(given, NC4HW4), scale=0.02, zero=5.0)
        return net.model(net.describe(quantized_convolution(net, x, relu=True), scale=0.03, zero=-128.0))

    codes = integers(MnnNet(), 1, 8, 3, 3)
    floats = (codes - np.float32(5)) * np.float32(0.02)
    session = Session(model(codes), backend="reference")
    described = [(info.dtype, info.scale, info.zero_point) for info in session.inputs + session.outputs]
    assert described == [(np.int8, pytest.approx(0.02), 5), (np.int8, pytest.approx(0.03), -128)]
    [result] = session.run({"t0": codes}).values()
    [expected] = Session(model(floats), backend="reference").run({"t0": floats}).values()
    np.testing.assert_allclose((result + 128.0) * 0.03, expected, atol=1e-6)


def test_the_sum_of_two_int8_tensors():
    """MNN no longer runs this operator."""
    net = MnnNet()
    a, b = net.given(np.int8([[100, 3], [-100, -7]]), NC4HW4), net.given(np.int8([[100, 2], [-100, 1]]), NC4HW4)
    table = Table(
        "EltwiseInt8", inputQuan0=scales([1, 0.5]), inputQuan1=scales([2, 0.25]), outputQuan=scales([1, 4])
    )
    [total] = Session(net.model(net.EltwiseInt8(a, b, table)), backend="reference").run(net.feeds).values()
    assert total.tolist() == [[127, 8], [-127, -13]]
