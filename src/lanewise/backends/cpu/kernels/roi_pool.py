"""ROI pooling. Each bin's maximum is taken over vectors of channels, then turned into the output's layout."""

import math
from functools import partial

import numpy as np

from lanewise.backends.cpu.codegen.function import Span
from lanewise.backends.cpu.codegen.kernel import Kernel
from lanewise.backends.cpu.codegen.pointer import Pointer
from lanewise.backends.cpu.codegen.values import Index, Value, maximum, minimum
from lanewise.backends.cpu.kernels.tile import Tile, panels
from lanewise.backends.cpu.kernels.transpose import emit_transpose
from lanewise.backends.cpu.view import View
from lanewise.graph.arrays import FLOAT32, INT64
from lanewise.graph.primitives import RoiPool

_BOXES_PER_ITEM = 8
_CHANNELS_PER_ITEM = 64


def roi_pool(k: Kernel, x: View, boxes: View, output: View, pooling: RoiPool) -> None:
    """`x` is [images, height, width, channels], and `output` [boxes, channels, bins] with contiguous bins."""
    features, corners, destination = k.access(x), k.access(boxes), k.access(output, [[0], [1], [2, 3]])
    images, height, width, _ = map(k.size, x.shape)
    down, across = pooling.bins
    tile = Tile(1, min(_CHANNELS_PER_ITEM // k.lanes, 8), k.lanes)
    channels, block = k.share((x.shape[3], tile.width), (boxes.shape[0], _BOXES_PER_ITEM))
    bins = k.scratch(down * across, tile.width)
    lowest = k.constant(float(np.finfo(np.float32).min), FLOAT32, k.lanes)

    def pooled(channel: Index, position: Index) -> Pointer:
        return bins.at(position, channel - channels.start)

    for box in k.loop(block):
        image, x1, y1, x2, y2 = numbers = [corners.at(box, column).scalar() for column in range(5)]
        valid = (image >= 0) & (image < 2.0**62) & (image.cast(INT64) < images)
        for number in numbers:
            valid &= abs(number) < math.inf
        k.require(valid, box, images)
        for channel, counts in panels(k, tile, channels):
            for i, j in k.nest([down, across]):
                rows, columns = (
                    _bin(k, pooling, y1, y2, i, down, height),
                    _bin(k, pooling, x1, x2, j, across, width),
                )
                filled = (k.index(rows.start) < rows.stop) & (columns.start < columns.stop)
                peaks = [k.variable(filled.select(lowest, 0)) for _ in counts]
                for row, column in k.nest([rows, columns]):
                    pixel = features.at(image.cast(INT64), row, column, channel)
                    for index, (peak, count) in enumerate(zip(peaks, counts, strict=True)):
                        peak.set(peak.value.at_least((pixel + index * k.lanes).load(count)))
                for index, peak in enumerate(peaks):
                    bins.at(i * across + j, index * k.lanes).store(peak.value)
        emit_transpose(k, pooled, partial(destination.at, box), channels, Span.whole(down * across))


def _bin(k: Kernel, pooling: RoiPool, low: Value, high: Value, index: Index, count: int, length: Index) -> Span:
    """One axis of a bin, clipped to the map. The float32 arithmetic is in the order that the convention gives."""
    start = _round(low * pooling.scale)
    first, following = k.index(index).cast(FLOAT32), k.index(index + 1).cast(FLOAT32)
    if pooling.convention == "caffe":
        size = (_round(high * pooling.scale) - start + 1).at_least(1).cast(FLOAT32) / count
        begin, end = first * size, (following * size).intrinsic("ceil")
    else:
        size = _round((high - low) * pooling.scale).at_least(1).cast(FLOAT32)
        begin, end = first / count * size, following / count * size
    return Span(maximum(start + begin.cast(INT64), 0), minimum(start + end.cast(INT64), length), length)


def _round(value: Value) -> Value:
    """To the nearest integer, ties away from zero."""
    size = abs(value).at_most(RoiPool.FARTHEST)
    whole = size.cast(INT64)
    whole += (size - whole.cast(FLOAT32) >= 0.5).cast(INT64)
    return (value < 0).select(-whole, whole)
