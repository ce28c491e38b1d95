"""The one primitive whose result differs from run to run."""

from dataclasses import dataclass

import numpy as np

from lanewise.graph.arrays import FLOAT32
from lanewise.graph.primitives.base import Primitive, Result
from lanewise.graph.sizes import Shape


@dataclass(frozen=True)
class Noise(Primitive):
    """The next numbers of `generator`: standard normal, or else uniform in [0, 1)."""

    generator: np.random.Generator
    normal: bool
    shape: Shape

    def infer(self) -> Result:
        return self.shape, FLOAT32
