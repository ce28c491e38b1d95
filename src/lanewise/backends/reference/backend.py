"""The reference behind the backend contract."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lanewise.backends.reference.elementwise import evaluate_expression
from lanewise.backends.reference.primitives import evaluate
from lanewise.errors import LanewiseError
from lanewise.graph.arrays import Array
from lanewise.graph.graph import Graph, Node
from lanewise.graph.primitives import Primitive
from lanewise.graph.sizes import Binding, resolve
from lanewise.graph.tensor import Tensor
from lanewise.runtime import profile


@dataclass(frozen=True)
class ReferencePlan:
    stage: Graph
    constants: dict[Tensor, Array]
    sizes: Binding
    steps: list[tuple[Node, Primitive]]

    def execute(self, inputs: Sequence[Array]) -> list[Array]:
        stage = self.stage
        values = self.constants | dict(zip(stage.inputs, inputs, strict=True))
        for node, primitive in self.steps:
            start = time.perf_counter()
            try:
                result = evaluate(primitive, *(values[tensor] for tensor in node.inputs))
            except LanewiseError as error:
                raise type(error)(f"{node.origin}: {error}") from error
            if node.tail:
                operands = [values[tensor] for tensor in node.tail.operands]
                result = evaluate_expression(node.tail.expression, [result, *operands])
            values[node.output] = result.reshape(self.sizes.shape(node.output.shape))
            profile.record([node], self.sizes, ReferenceBackend.name, "numpy", start)
            for tensor in set(node.reads):
                if stage.consumers[tensor][-1] is node and tensor not in stage.outputs:
                    del values[tensor]
        return [np.array(values[tensor], order="C") for tensor in stage.outputs]


class ReferenceProgram:
    def __init__(self, stage: Graph) -> None:
        self._stage = stage
        self._constants = {tensor: tensor.constant.array() for tensor in stage.consumers if tensor.constant}

    def resize(self, sizes: Binding) -> ReferencePlan:
        steps = [(node, resolve(node.primitive, sizes)) for node in self._stage.nodes]
        return ReferencePlan(self._stage, self._constants, sizes, steps)


class ReferenceBackend:
    name = "reference"

    def decline(self, node: Node) -> str | None:
        return None

    def prepare(self, stage: Graph) -> ReferenceProgram:
        return ReferenceProgram(stage)
