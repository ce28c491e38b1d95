"""Where each position of a resized axis comes from: ONNX's coordinate rules, as tables."""

from dataclasses import dataclass

import numpy as np

from lanewise.errors import ModelError
from lanewise.graph.arrays import Array
from lanewise.graph.sizes import Dim

_TAPS = {"linear": 2, "cubic": 4}
_TIE = 1e-6
"""A centre this near to halfway between two positions is halfway."""


@dataclass(frozen=True)
class Sampling:
    """One axis of a resize. The methods are called once its sizes are numbers."""

    source: Dim
    target: Dim
    scale: float | None
    """None where the model gives sizes, not scales."""
    coordinates: str
    mode: str
    rounding: str
    cubic_a: float
    exclude_outside: bool

    @property
    def taps(self) -> int:
        if self.mode not in _TAPS:
            raise ModelError(f"unknown mode {self.mode!r}")
        return _TAPS[self.mode]

    def nearest(self) -> Array:
        centres = self._centres().astype(np.float64)
        match self.rounding:
            case "round_prefer_floor":
                positions = np.ceil(centres - 0.5 - _TIE)
            case "round_prefer_ceil":
                positions = np.floor(centres + 0.5 + _TIE)
            case "floor":
                positions = np.floor(centres)
            case "ceil":
                positions = np.ceil(centres)
            case "by_direction":
                positions = np.ceil(centres) if self.target < self.source else np.floor(centres)
            case _:
                raise ModelError(f"unknown nearest_mode {self.rounding!r}")
        return self._clipped(positions)

    def positions(self) -> Array:
        return self._clipped(self._neighbours())

    def weights(self) -> Array:
        neighbours = self._neighbours()
        distance = np.abs(neighbours - self._centres()[:, None])
        weights: Array = 1 - distance
        if self.mode == "cubic":
            a = self.cubic_a
            near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
            weights = np.where(distance <= 1, near, a * (((distance - 5) * distance + 8) * distance - 4))
        if self.exclude_outside:
            weights = np.where(neighbours == self._clipped(neighbours), weights, 0)
            weights /= weights.sum(axis=1, keepdims=True)
        return weights

    def _neighbours(self) -> Array:
        neighbours: Array = np.floor(self._centres())[:, None] + np.arange(self.taps) - (self.taps // 2 - 1)
        return neighbours

    def _clipped(self, positions: Array) -> Array:
        return positions.clip(0, int(self.source) - 1).astype(np.int64)

    def _centres(self) -> Array:
        """In float32, as ONNX Runtime computes them: exact arithmetic would sometimes pick the next pixel."""
        source, target = int(self.source), int(self.target)
        x = np.arange(target, dtype=np.float32)
        scale = self.scale or target / source
        match self.coordinates:
            case "half_pixel":
                return (x + 0.5) / scale - 0.5
            case "half_pixel_symmetric":
                return (x + 0.5) / scale - 0.5 + (source - target / scale) / 2
            case "pytorch_half_pixel":
                return (x + 0.5) / scale - 0.5 if target > 1 else x
            case "tf_half_pixel_for_nn":
                return (x + 0.5) / scale
            case "align_corners":
                return x * (source - 1) / max(target - 1, 1)
            case "asymmetric":
                return x / scale
        raise ModelError(f"unknown coordinate_transformation_mode {self.coordinates!r}")
