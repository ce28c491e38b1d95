"""Times the steps of the runs that this thread makes inside `recording`."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from lanewise.graph.graph import Node
from lanewise.graph.primitives import Conv, MatMul
from lanewise.graph.sizes import Binding


@dataclass(frozen=True)
class Sample:
    node: Node
    backend: str
    kernel: str
    shape: tuple[int, ...]
    operations: int
    """Twice the multiply-adds of a product or a convolution, done directly. 0 for any other step."""
    start: float
    seconds: float


_samples: ContextVar[list[Sample] | None] = ContextVar("samples", default=None)


@contextmanager
def recording() -> Iterator[list[Sample]]:
    samples: list[Sample] = []
    token = _samples.set(samples)
    try:
        yield samples
    finally:
        _samples.reset(token)


def is_recording() -> bool:
    return _samples.get() is not None


def record(node: Node, sizes: Binding, backend: str, kernel: str, start: float, computes: bool = True) -> None:
    """Note a step that began at `start` and has just ended. One that only prepares an input `computes` nothing."""
    seconds, samples = time.perf_counter() - start, _samples.get()
    if samples is not None:
        shape = sizes.shape(node.output.shape)
        operations = 2 * math.prod(shape) * _depth(node, sizes) if computes else 0
        samples.append(Sample(node, backend, kernel, shape, operations, start, seconds))


def _depth(node: Node, sizes: Binding) -> int:
    if isinstance(node.primitive, Conv):
        return math.prod(sizes.shape(node.inputs[1].shape[1:]))
    return sizes(node.inputs[0].shape[-1]) if isinstance(node.primitive, MatMul) else 0
