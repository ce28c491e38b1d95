"""RoiAlign, over vectors of channels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from lanewise.backends.cpu.codegen.kernel import Kernel
from lanewise.backends.cpu.codegen.values import Index, Value
from lanewise.backends.cpu.kernels.tile import Tile, panels
from lanewise.backends.cpu.view import View
from lanewise.graph.arrays import FLOAT32, INT64
from lanewise.graph.primitives import RoiAlign

_VECTORS = 8


@dataclass(frozen=True)
class _Axis:
    """How a box is sampled along one axis of the map."""

    start: Value
    size: Value
    bin_width: Value
    samples: Value
    """A whole number, as a float."""
    length: Index

    @staticmethod
    def of(align: RoiAlign, low: Value, high: Value, bins: int, length: Index) -> "_Axis":
        start, stop = (corner * align.scale - 0.5 * align.half_pixel for corner in (low, high))
        width = (stop - start if align.half_pixel else (stop - start).at_least(1)) / bins
        samples = width.like(align.samples) if align.samples else width.intrinsic("ceil").at_least(0)
        return _Axis(start, stop - start, width, samples, length)

    @property
    def is_valid(self) -> Value:
        return (abs(self.size) < math.inf) & (self.samples <= RoiAlign.MOST_SAMPLES)

    def neighbours(self, k: Kernel, index: Index) -> Iterator[list[tuple[Value, Value]]]:
        """For each sample of a bin, the two pixels beside it and their weights."""
        edge, length = self.start + k.index(index).cast(FLOAT32) * self.bin_width, k.index(self.length)
        for sample in k.loop(self.samples.cast(INT64)):
            place = edge + (k.index(sample).cast(FLOAT32) + 0.5) * self.bin_width / self.samples
            inside = (place >= -1) & (place <= length.cast(FLOAT32))
            clipped = inside.select(place, 0).at_least(0).at_most((length - 1).cast(FLOAT32))
            low = clipped.cast(INT64).at_most(length - 1)
            share = clipped - low.cast(FLOAT32)
            yield [(low, inside.select(1 - share, 0)), ((low + 1).at_most(length - 1), share)]


def roi_align(k: Kernel, x: View, boxes: View, images: View, output: View, align: RoiAlign) -> None:
    """`x` is [images, height, width, channels] and `output` [boxes, down, across, channels]."""
    features, corners, owners, destination = map(k.access, (x, boxes, images, output))
    batch, height, width, _ = map(k.size, x.shape)
    tile = Tile(1, _VECTORS, k.lanes)
    block, channels = k.share((boxes.shape[0], 1), (x.shape[3], x.shape[3]))
    start = k.constant(0 if align.kind == "avg" else -math.inf, FLOAT32, k.lanes)
    for box in k.loop(block):
        image = owners.at(box).scalar()
        x1, y1, x2, y2 = (corners.at(box, column).scalar() for column in range(4))
        down, across = _Axis.of(align, y1, y2, align.bins[0], height), _Axis.of(align, x1, x2, align.bins[1], width)
        k.require((image >= 0) & (image < batch) & down.is_valid & across.is_valid, box, batch)
        samples = down.samples * across.samples
        for i, j in k.nest(align.bins):
            for channel, counts in panels(k, tile, channels):
                totals = [k.variable(start) for _ in counts]
                for rows in down.neighbours(k, i):
                    for columns in across.neighbours(k, j):
                        pixels = [(features.at(image, y, x, channel), a * b) for y, a in rows for x, b in columns]
                        for pixel, weight in pixels:
                            for index, (total, count) in enumerate(zip(totals, counts, strict=True)):
                                total.set(
                                    _pooled(align, total.value, (pixel + index * k.lanes).load(count), weight)
                                )
                for index, (total, count) in enumerate(zip(totals, counts, strict=True)):
                    value = total.value * (1 / samples) if align.kind == "avg" else total.value
                    destination.at(box, i, j, channel + index * k.lanes).store(
                        (samples > 0).select(value, 0), count
                    )


def _pooled(align: RoiAlign, total: Value, values: Value, weight: Value) -> Value:
    return values.multiply_add(weight, total) if align.kind == "avg" else total.at_least(values * weight)
