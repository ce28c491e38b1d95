"""Convolution and pooling, one filter tap at a time."""

from collections.abc import Iterator, Sequence

import numpy as np

from lanewise.graph.arrays import Array
from lanewise.graph.primitives import Window


def taps(x: Array, windows: Sequence[Window], fill: float) -> Iterator[tuple[tuple[int, ...], Array]]:
    """Each tap of the filter, with the element that it meets at every output position."""
    margins = [(0, 0), (0, 0), *((int(window.before), int(window.after)) for window in windows)]
    padded = np.pad(x, margins, constant_values=x.dtype.type(fill))
    for tap in np.ndindex(*(window.size for window in windows)):
        picks = [
            slice(at * window.dilation, length - (window.size - 1 - at) * window.dilation, window.stride)
            for at, window, length in zip(tap, windows, padded.shape[2:], strict=True)
        ]
        yield tap, padded[:, :, *picks]


def convolve(x: Array, weights: Array, windows: Sequence[Window], groups: int, fill: int) -> Array:
    outputs, channels = weights.shape[:2]
    result = np.zeros((), x.dtype)
    for tap, met in taps(x, windows, fill):
        filters = weights.transpose(*range(2, weights.ndim), 0, 1)[tap].reshape(groups, outputs // groups, channels)
        pixels = met.reshape(len(x), groups, channels, int(np.prod(met.shape[2:])))
        result = result + (filters @ pixels).reshape(len(x), outputs, *met.shape[2:])
    return result
