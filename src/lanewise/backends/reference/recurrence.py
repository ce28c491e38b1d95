"""The time loop of a recurrent layer."""

import numpy as np

from lanewise.backends.reference.elementwise import evaluate_expression
from lanewise.graph.arrays import Array
from lanewise.graph.primitives import Recur


def recur(recurrence: Recur, initial: Array, *others: Array) -> Array:
    phases, steps, shape = recurrence.phases, int(recurrence.steps), initial.shape[1:]
    terms = [np.broadcast_to(term, (steps, *shape)) for term in others[len(phases) :]]
    states, history = list(initial), []
    for step in range(steps):
        for phase, matrix in zip(phases, others, strict=False):
            product = (states[phase.source].astype(np.float64) @ matrix).astype(initial.dtype)
            operands = [*np.split(product, phase.gates, axis=1), *states, *(term[step] for term in terms)]
            states = [evaluate_expression(update, operands) for update in phase.updates]
        history.append(states[0])
    return np.stack(history + states)
