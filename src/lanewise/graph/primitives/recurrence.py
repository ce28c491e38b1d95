"""The time loop of a recurrent layer."""

from __future__ import annotations

from dataclasses import dataclass

from lanewise.errors import ShapeError
from lanewise.graph.expression import Expression
from lanewise.graph.primitives.base import Primitive, Result, Typed, broadcast, float_type
from lanewise.graph.sizes import Dim


@dataclass(frozen=True)
class Phase:
    """Multiplies state `source` by a matrix [hidden, gates * hidden], and then replaces every state at once.

    `updates` has an expression for each state, over the product's gates, the states and the present terms.
    """

    source: int
    gates: int
    updates: tuple[Expression, ...]


@dataclass(frozen=True)
class Recur(Primitive):
    """Runs `phases` in order at each of `steps` steps.

    It takes the states [states, batch, hidden], a matrix for each phase, and terms that broadcast to
    [steps, batch, hidden]. It gives [steps + states, batch, hidden]: state 0 after each step, and then
    every last state.
    """

    steps: Dim
    phases: tuple[Phase, ...]

    def infer(self, states: Typed, *others: Typed) -> Result:
        count, batch, hidden = states.shape
        matrices, terms = others[: len(self.phases)], others[len(self.phases) :]
        for phase, matrix in zip(self.phases, matrices, strict=True):
            if matrix.shape != (hidden, phase.gates * hidden) or len(phase.updates) != count:
                raise ShapeError(
                    f"recurrent weights of {list(matrix.shape)} do not fit the states {list(states.shape)}"
                )
        every_step = (self.steps, batch, hidden)
        if broadcast(every_step, *(term.shape for term in terms)) != every_step:
            raise ShapeError(f"the input does not fit the states {list(states.shape)}")
        return (self.steps + count, batch, hidden), float_type(states, *matrices)
