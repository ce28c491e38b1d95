"""Arm's dot products."""

from collections.abc import Iterator

from lanewise.backends.cpu.codegen.dots.dot import Dot
from lanewise.backends.cpu.codegen.target import Target
from lanewise.backends.cpu.codegen.values import Value
from lanewise.graph.arrays import INT8


def dots(target: Target) -> Iterator[Dot]:
    if "dotprod" in target.features:
        yield Dot(INT8, INT8, _bytes)


def _bytes(a: Value, b: Value, sums: Value) -> Value:
    return sums.intrinsic("aarch64.neon.sdot", b.regrouped(INT8), a.regrouped(INT8))
