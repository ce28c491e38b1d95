"""Gets the left operand of a product ready for the instruction that multiplies it."""

from collections.abc import Mapping, Sequence

import numpy as np

from lanewise.backends.cpu.codegen.dots import Dot, dots_of
from lanewise.backends.cpu.creators.support import unless_float32
from lanewise.backends.cpu.lowering import Lowering
from lanewise.backends.cpu.view import View
from lanewise.graph.arrays import Array
from lanewise.graph.graph import Node
from lanewise.graph.primitives import Conv, MatMul
from lanewise.graph.sizes import Dim, round_up, same


def decline_product(node: Node) -> str | None:
    """Operands are only narrowed to types that the backend has offered."""
    assert isinstance(node.primitive, Conv | MatMul)
    return unless_float32(node) if node.primitive.total is None else None


def dot_for(lowering: Lowering, node: Node) -> Dot:
    return dots_of(lowering.target)[node.inputs[1].dtype]


def in_words(
    lowering: Lowering,
    x: View,
    dot: Dot,
    depth: int,
    order: Sequence[int],
    margins: Mapping[int, tuple[Dim, Dim]],
    fill: int = 0,
) -> View:
    """`x` in the dot's type, with `margins` of `fill` before and after some axes, and whole words along `depth`.

    That axis of the result has the first element of each word. If a copy is needed, it is made in `order`.
    """
    spare = round_up(x.shape[depth], dot.count) - x.shape[depth]
    margins = {axis: pair for axis, pair in margins.items() if not same(sum(pair), 0)}
    if margins or x.dtype != dot.left or not same(spare, 0) or not (dot.count == 1 or x.is_contiguous(depth)):
        margins |= {depth: (0, spare)}
        # The weights are 0 in the spare part of a word, and no integer can make more of that.
        x = bordered(lowering, x, np.full(1, fill, dot.left), order, margins, [depth] * (dot.left.kind in "iu"))
    return x.slice(depth, 0, x.shape[depth] // dot.count, dot.count)


def bordered(
    lowering: Lowering,
    x: View,
    fill: Array,
    order: Sequence[int],
    margins: Mapping[int, tuple[Dim, Dim]],
    unfilled: Sequence[int] = (),
) -> View:
    """A copy of `x` in the type of `fill`, which is written to the margins of all axes but the `unfilled`."""
    shape = tuple(size + sum(margins.get(axis, ())) for axis, size in enumerate(x.shape))
    whole = inside = lowering.layout.temporary(shape, fill.dtype, order)
    for axis, (before, after) in margins.items():
        for start, count in (0, before), (before + x.shape[axis], after):
            if axis not in unfilled and count > 0:
                border = inside.slice(axis, start, count)
                lowering.copy(lowering.fixed(fill).expand(border.shape), border)
        inside = inside.slice(axis, before, x.shape[axis])
    lowering.copy(x, inside)
    return whole


def whole_words(weights: Array, axis: int, dot: Dot) -> Array:
    """With zeros after `axis`, up to the end of a word."""
    shape = list(weights.shape)
    shape[axis] = -shape[axis] % dot.count
    return np.concatenate([weights, np.zeros(shape, weights.dtype)], axis) if shape[axis] else weights
