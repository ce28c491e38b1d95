"""The types and functions that kernels exist for."""

import numpy as np

from lanewise.backends.cpu.codegen import functions
from lanewise.graph.expression import Expression
from lanewise.graph.graph import Node


def unless_float32(node: Node) -> str | None:
    dtype = node.inputs[0].dtype
    return None if dtype == np.float32 else f"no {type(node.primitive).__name__} kernel for {dtype}"


def unless_supported(expression: Expression) -> str | None:
    for call in expression.calls:
        dtype = expression.steps[call.arguments[-1]].dtype
        if not functions.supports(call, dtype):
            return f"no kernel for {call.function} from {dtype} to {call.dtype}"
    return None
