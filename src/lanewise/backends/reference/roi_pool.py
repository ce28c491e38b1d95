"""ROI pooling, one bin at a time. The edges are computed in float32, in the order that the conventions give."""

import math

import numpy as np

from lanewise.graph.arrays import Array
from lanewise.graph.primitives import Convention, RoiPool


def roi_pool(primitive: RoiPool, x: Array, boxes: Array) -> Array:
    scale, convention = np.float32(primitive.scale), primitive.convention
    result = np.zeros((len(boxes), x.shape[1], *primitive.bins), x.dtype)
    for index, (image, x1, y1, x2, y2) in enumerate(boxes):
        if not (np.isfinite(boxes[index]).all() and 0 <= image < len(x)):
            raise RoiPool.refusal(index, len(x))
        for row, rows in enumerate(_bins(y1, y2, scale, primitive.bins[0], convention)):
            for column, columns in enumerate(_bins(x1, x2, scale, primitive.bins[1], convention)):
                pixels = x[int(image), :, rows, columns]
                if pixels.size:
                    result[index, :, row, column] = np.fmax.reduce(pixels, (1, 2), initial=np.finfo(x.dtype).min)
    return result


def _bins(low: np.float32, high: np.float32, scale: np.float32, count: int, convention: Convention) -> list[slice]:
    start, steps, parts = _round(low * scale), np.arange(count + 1, dtype=np.float32), np.float32(count)
    if convention == "caffe":
        edges = steps * (np.float32(max(_round(high * scale) - start + 1, 1)) / parts)
        ends = np.ceil(edges[1:])
    else:
        edges = steps / parts * np.float32(max(_round((high - low) * scale), 1))
        ends = np.floor(edges[1:])
    pairs = zip(np.floor(edges[:-1]), ends, strict=True)
    return [slice(max(start + int(begin), 0), max(start + int(end), 0)) for begin, end in pairs]


def _round(value: np.float32) -> int:
    """To the nearest integer, ties away from zero, and no further out than `RoiPool.FARTHEST`."""
    return int(math.copysign(math.floor(min(abs(float(value)), RoiPool.FARTHEST) + 0.5), value))
