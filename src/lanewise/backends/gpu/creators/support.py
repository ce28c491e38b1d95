"""What several creators decline."""

from lanewise.graph.graph import Node

MOST_STEPS = 16_384
"""Of one thread through one loop. Mesa's software drivers silently stop a thread after 65,535 in all."""


def unless_float(node: Node) -> str | None:
    dtype = node.inputs[0].dtype
    return None if dtype.kind == "f" else f"no {type(node.primitive).__name__} kernel for {dtype}"
