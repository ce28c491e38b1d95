"""Quantised layers in QDQ form. Scales are powers of two, so that floats and integers round alike."""

import numpy as np


class Layers:
    def __init__(self, net, activations=np.uint8, weights=np.int8):
        self.net, self.activations, self.weights = net, activations, weights

    def integers(self, dtype, *shape):
        return self.net.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    def zero_point(self):
        """The lowest, as after a ReLU, or one near the middle."""
        lowest = np.iinfo(self.activations).min
        return self.activations(lowest + self.net.random.choice([0, 97, 128, 150]))

    def rounded(self, x, scale=2.0**-5, zero_point=None):
        parameters = np.float32(scale), self.zero_point() if zero_point is None else zero_point
        return self.net.DequantizeLinear(self.net.QuantizeLinear(x, *parameters), *parameters)

    def filters(self, *shape, axis=0):
        """int8 by channel about 0, or uint8 by tensor about a zero point. They keep a signal near its size."""
        exponent = -7 - round(np.log2(np.prod(shape) / shape[axis]) / 2)
        if self.weights == np.uint8:
            return self.net.DequantizeLinear(self.integers(np.uint8, *shape), 2.0**exponent, np.uint8(119))
        scales = np.float32(2.0 ** self.net.random.integers(exponent, exponent + 2, shape[axis]))
        return self.net.DequantizeLinear(self.integers(np.int8, *shape), scales, axis=axis)

    def bias(self, count):
        return self.net.DequantizeLinear(self.net.random.integers(-99, 99, count, np.int32), 2.0**-8)

    def conv(self, x, outputs, channels, *size, **attributes):
        return self.net.Conv(x, self.filters(outputs, channels, *size), self.bias(outputs), **attributes)
