"""precision="fp16": float16 in memory, and float32 in every sum."""

import numpy as np
from numpy.testing import assert_array_equal

from lanewise import Session
from lanewise.backends.gpu import backend
from support.compare import assert_all_close, error, run_onnxruntime
from support.net import Net


def run_halved(gpu, net, *outputs):
    return gpu.run(Session(net.model(*outputs), gpu.backend, precision="fp16"), net.feeds[0])


def stored(net, x):
    """`x` after it has been stored once, between two kernels that change nothing."""
    return net.MaxPool(net.MaxPool(x, kernel_shape=[1, 1]), kernel_shape=[1, 1])


def test_weights_and_activations_take_half_the_memory(gpu, monkeypatch):
    net = Net()
    y = net.input(1, 1, 32, 32)
    for channels in 1, 64, 64, 64:
        y = net.Relu(net.Conv(y, net.normal(64, channels, 1, 1) / channels**0.5))
    model = net.model(
        net.MatMul(net.Flatten(net.MaxPool(y, kernel_shape=[8, 8], strides=[8, 8])), net.normal(1024, 128))
    )
    totals, allocate = {}, backend.Memory.allocate
    for precision in "fp32", "fp16":
        sizes = []
        monkeypatch.setattr(
            backend.Memory, "allocate", lambda *call, to=sizes: to.append(call[1]) or allocate(*call)
        )
        outputs = gpu.run(Session(model, gpu.backend, precision=precision), net.feeds[0])
        totals[precision] = sum(sizes)
    assert 0.5 < totals["fp16"] / totals["fp32"] < 0.52
    assert_all_close(outputs, run_onnxruntime(model, net.feeds[0]), 2e-3)


def test_values_are_stored_as_the_nearest_float16(gpu):
    net = Net()
    edges = [2049, 2051, 65519, 65520, -1e9, 3e-8, 2e-8, 6.1e-5, np.inf, np.nan]
    x = np.float32([*edges, *net.normal(999) * 10 ** net.random.uniform(-7, 4, 999)]).reshape(1, 1, 1, -1)
    [result] = run_halved(gpu, net, stored(net, net.given(x))).values()
    with np.errstate(over="ignore"):
        assert_array_equal(result, x.astype(np.float16))


def test_a_variance_beyond_float16_is_finite(gpu):
    net = Net()
    x = net.normal(1, 32, 64, 64) * 300
    y = stored(net, net.given(x))
    [deviation] = run_halved(gpu, net, net.Sqrt(net.ReduceMean(net.Mul(y, y)))).values()
    assert error(deviation, x.std()) < 1e-3


def test_a_mask_of_the_lowest_float32_gives_no_nan(gpu):
    net = Net()
    mask = net.Mul(net.Sub(1.0, net.given(np.float32([1, 1, 0, 1]))), float(np.finfo(np.float32).min))
    [weights] = run_halved(gpu, net, net.Softmax(net.Add(net.given(np.zeros((2, 4), np.float32)), mask))).values()
    assert_array_equal(weights, np.float32([[1 / 3, 1 / 3, 0, 1 / 3]] * 2))


def test_boxes_stay_float32(gpu):
    net = Net()
    features = net.given((np.arange(3000, dtype=np.float32) % 7).reshape(1, 1, 1, -1))
    boxes = net.Mul(net.given(np.float32([[0, 1024.5, 0, 1024.5, 0]])), 2.0)
    [pooled] = run_halved(gpu, net, net.MaxRoiPool(features, boxes, pooled_shape=[1, 1])).values()
    assert pooled.item() == 2049 % 7
