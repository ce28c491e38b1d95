"""Joins elementwise nodes into one expression."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from lanewise.graph.expression import Expression, Operand, Scalar, Step
from lanewise.graph.graph import Node
from lanewise.graph.primitives import Elementwise
from lanewise.graph.tensor import Tensor


def compose(
    nodes: Iterable[Node], result: Tensor, given: Sequence[Tensor]
) -> tuple[Expression, tuple[Tensor, ...]]:
    """The expression for `result`, which the last of `nodes` gives, and its operands, which begin with `given`.

    A constant of one element becomes a `Scalar` step.
    """
    steps: list[Step] = []
    operands = list(given)
    positions: dict[Tensor, int] = {}

    def append(step: Step) -> int:
        steps.append(step)
        return len(steps) - 1

    def read(tensor: Tensor) -> int:
        if tensor.constant and tensor.size == 1:
            return append(Scalar(tensor.constant.array().item(), tensor.dtype))
        if tensor not in positions:
            if tensor not in operands:
                operands.append(tensor)
            positions[tensor] = append(Operand(operands.index(tensor), tensor.dtype))
        return positions[tensor]

    for node in nodes:
        assert isinstance(node.primitive, Elementwise)
        positions[node.output] = node.primitive.expression.evaluate(
            [read(tensor) for tensor in node.inputs],
            append,
            lambda call, at: append(replace(call, arguments=tuple(at))),
        )
    read(result)
    return Expression(tuple(steps)), tuple(operands)
