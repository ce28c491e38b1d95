"""A graph as the programs of its backends, and the arrays that pass between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from lanewise.graph.arrays import Array
from lanewise.graph.graph import Graph
from lanewise.graph.sizes import Binding
from lanewise.runtime.backend import Backend, Plan
from lanewise.runtime.placement import place


class Schedule:
    """A run's arrays are numbered: the inputs, the constant outputs, then each program's results.

    If the outputs are `owned`, none shares memory with an input, a constant or another output.
    """

    def __init__(self, graph: Graph, backends: Sequence[Backend], owned: bool) -> None:
        parts, self.placement = place(graph, backends)
        self.programs = [backend.prepare(part) for backend, part in parts]
        constants = {
            tensor: tensor.constant for tensor in graph.outputs if tensor.constant and tensor not in graph.inputs
        }
        self.constants = [constant.array().copy() for constant in constants.values()]
        given = [*graph.inputs, *constants]
        made = (tensor for _, part in parts for tensor in part.outputs)
        positions = {tensor: position for position, tensor in enumerate([*given, *made])}
        self.arguments = [[positions[tensor] for tensor in part.inputs] for _, part in parts]
        self.outputs = [
            (positions[tensor], owned and (positions[tensor] < len(given) or tensor in graph.outputs[:index]))
            for index, tensor in enumerate(graph.outputs)
        ]
        """Each output's position, and whether to copy it."""

    def resize(self, sizes: Binding) -> ScheduledPlans:
        plans = (program.resize(sizes) for program in self.programs)
        return ScheduledPlans(self, list(zip(plans, self.arguments, strict=True)))


@dataclass(frozen=True)
class ScheduledPlans:
    schedule: Schedule
    plans: list[tuple[Plan, list[int]]]

    def execute(self, inputs: Sequence[Array]) -> list[Array]:
        values = [*inputs, *self.schedule.constants]
        for plan, arguments in self.plans:
            values += plan.execute([values[position] for position in arguments])
        return [values[position].copy() if copy else values[position] for position, copy in self.schedule.outputs]
