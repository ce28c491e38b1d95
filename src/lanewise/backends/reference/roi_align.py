"""RoiAlign, one box at a time. Where the samples lie is computed in float32."""

import numpy as np

from lanewise.graph.arrays import Array
from lanewise.graph.primitives import RoiAlign


def roi_align(align: RoiAlign, x: Array, boxes: Array, images: Array) -> Array:
    result = np.zeros((len(boxes), x.shape[1], *align.bins))
    corners = boxes * np.float32(align.scale) - np.float32(0.5 * align.half_pixel)
    for index, (image, (x1, y1, x2, y2)) in enumerate(zip(images, corners, strict=True)):
        sizes = np.array([y2 - y1, x2 - x1])
        widths = (sizes if align.half_pixel else np.maximum(sizes, 1)) / np.array(align.bins, np.float32)
        samples = np.full(2, align.samples) if align.samples else np.ceil(widths).clip(0)
        if not (0 <= image < len(x) and np.isfinite(sizes).all() and samples.max() <= align.MOST_SAMPLES):
            raise align.refusal(index, len(x))
        if samples.min() == 0:
            continue
        rows, down = _neighbours(y1, widths[0], align.bins[0], int(samples[0]), x.shape[2])
        columns, across = _neighbours(x1, widths[1], align.bins[1], int(samples[1]), x.shape[3])
        for i, j in np.ndindex(align.bins):
            weighted = x[image][:, rows[i, :, None], columns[j]] * np.outer(down[i], across[j])
            pooled = weighted.max((1, 2)) if align.kind == "max" else weighted.sum((1, 2)) / samples.prod()
            result[index, :, i, j] = pooled
    return result


def _neighbours(start: np.float32, width: np.float32, bins: int, samples: int, length: int) -> tuple[Array, Array]:
    """For each bin of one axis, the two pixels beside each of its samples, and their weights."""
    offsets = (np.arange(samples, dtype=np.float32) + 0.5) * width / samples
    places = (start + np.arange(bins, dtype=np.float32) * width)[:, None] + offsets
    inside = (places >= -1) & (places <= length)
    clipped = places.clip(0, length - 1).astype(np.float64)
    low = clipped.astype(np.int64)
    weights = np.hstack([(1 - (clipped - low)) * inside, (clipped - low) * inside])
    return np.hstack([low, np.minimum(low + 1, length - 1)]), weights
