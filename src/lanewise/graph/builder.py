"""Records primitives as nodes, and folds whatever is known before the run."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from lanewise.errors import ShapeError, UnsupportedError
from lanewise.graph import shape_arithmetic
from lanewise.graph.arrays import Array, DType
from lanewise.graph.constant import Constant, digest
from lanewise.graph.graph import Graph, Node, Origin
from lanewise.graph.primitives import Primitive, Table
from lanewise.graph.sizes import Dim, Scope, Shape, Size, is_fixed, resolve, same
from lanewise.graph.tensor import Tensor

Evaluate: TypeAlias = Callable[..., Array]
"""Computes a primitive, given first, over arrays."""

MAX_RANK = 32
MAX_ELEMENTS = 2**34
SMALL = 64
"""The most elements of a tensor that may set a shape."""
FOLDED_AT_ONCE = 4096


class Builder:
    """In its graphs a symbolic dimension is at least 1, and an empty tensor is a constant."""

    def __init__(self, evaluate: Evaluate) -> None:
        self.scope = Scope()
        self.origin = Origin("", "")
        self.pinned: dict[int, Array] = {}
        """The inputs, by position, whose values the trace depends on."""
        self._evaluate = evaluate
        self._inputs: list[Tensor] = []
        self._small_inputs: dict[Tensor, Array] = {}
        self._nodes: list[Node] = []

    def input(self, shape: Shape, example: Array) -> Tensor:
        tensor = Tensor(self, _checked(shape), example.dtype) if example.size else self._empty(shape, example.dtype)
        self._inputs.append(tensor)
        if example.size <= SMALL:
            self._small_inputs[tensor] = example.copy()
        return tensor

    def constant(self, value: Constant | Array) -> Tensor:
        constant = value if isinstance(value, Constant) else Constant.of(value)
        return Tensor(self, constant.shape, constant.dtype, constant)

    def numbers(self, values: Any, dtype: DType) -> Tensor:
        """A tensor from nested sequences of numbers and sizes."""
        elements = np.array(values, dtype=object)
        flat = tuple(elements.flat)
        if is_fixed(flat):
            with np.errstate(over="ignore"):
                return self.constant(elements.astype(dtype))
        tensor = Tensor(self, elements.shape, dtype, sizes=elements)
        self._nodes.append(Node(self.origin, Table(np.array, (flat,), elements.shape, dtype), (), tensor))
        return tensor

    def table(self, compute: Callable[..., Array], *arguments: Any, shape: Shape, dtype: DType) -> Tensor:
        return self.apply(Table(compute, arguments, shape, dtype))

    def apply(self, primitive: Primitive, *inputs: Tensor) -> Tensor:
        shape, dtype = primitive.infer(*inputs)
        shape = _checked(shape)
        if any(same(size, 0) for size in shape):
            return self._empty(shape, dtype)
        if is_fixed(shape) and is_fixed(primitive):
            folded = self._fold(primitive, inputs, tuple(map(int, shape)), dtype)
            if folded is not None:
                return folded
        output = Tensor(self, shape, dtype)
        self._nodes.append(Node(self.origin, primitive, inputs, output))
        return output

    def dims(self, tensor: Tensor) -> list[Dim]:
        """The elements of a tensor that sets a shape, symbolic where they can be."""
        elements = tensor.sizes if tensor.sizes is not None else self.value(tensor)
        dims: list[Dim] = elements.ravel().tolist()
        return dims

    def value(self, tensor: Tensor) -> Array:
        """The elements of a tensor during tracing. Pins the sizes and the small inputs that they depend on."""
        if tensor.constant:
            return tensor.constant.array()
        values: dict[Tensor, Array] = {}

        def known(source: Tensor) -> Array:
            if source in values:
                return values[source]
            if source.constant:
                return source.constant.array()
            if source not in self._small_inputs:
                raise UnsupportedError("a shape or an axis that depends on computed data is not supported")
            self.pinned[self._inputs.index(source)] = self._small_inputs[source]
            return self._small_inputs[source]

        for node in self.graph([tensor]).nodes:
            primitive = resolve(node.primitive, _pin)
            values[node.output] = self._evaluate(primitive, *map(known, node.inputs))
        return known(tensor)

    def graph(self, outputs: Sequence[Tensor]) -> Graph:
        return Graph(tuple(self._inputs), (), tuple(outputs)).with_nodes(self._nodes)

    def _empty(self, shape: Shape, dtype: DType) -> Tensor:
        return self.constant(np.empty(tuple(map(int, shape)), dtype))

    def _fold(
        self, primitive: Primitive, inputs: Sequence[Tensor], shape: tuple[int, ...], dtype: DType
    ) -> Tensor | None:
        evaluate, count = self._evaluate, math.prod(shape)
        sources = tuple(tensor.constant for tensor in inputs if tensor.constant)
        if len(sources) == len(inputs):
            key = digest(repr((primitive, [source.key for source in sources])).encode())
            constant = Constant(key, shape, dtype, lambda *arrays: evaluate(primitive, *arrays), sources)
            return self.constant(constant.array().copy() if count <= FOLDED_AT_ONCE else constant)
        if count <= SMALL and all(tensor.constant or tensor.sizes is not None for tensor in inputs):
            elements = shape_arithmetic.fold(primitive, inputs, evaluate)
            return None if elements is None else self.numbers(elements, dtype)
        return None


def _pin(size: Dim) -> int:
    return size.pin() if isinstance(size, Size) else size


def _checked(shape: Shape) -> Shape:
    """`shape` within the limits, with its empty axes pinned."""
    if not all(isinstance(size, int | Size) and size >= 0 for size in shape):
        raise ShapeError(f"{list(shape)} is not a shape")
    shape = tuple(size if size > 0 else int(size) for size in shape)
    if len(shape) > MAX_RANK or math.prod(size or 1 for size in shape) > MAX_ELEMENTS:
        raise UnsupportedError(f"a tensor of shape {list(shape)} is over the limit of rank 32 or 2^34 elements")
    return shape
