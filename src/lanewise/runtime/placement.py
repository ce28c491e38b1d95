"""Gives each node to the first backend that accepts it, and cuts the graph where the backend changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from lanewise.errors import UnsupportedError
from lanewise.graph.graph import Graph, Node
from lanewise.runtime.backend import Backend


@dataclass(frozen=True)
class Placement:
    """Where one computing step runs. `reason` says why it fell back, and is None if it did not."""

    name: str
    op: str
    backend: str
    reason: str | None


def place(graph: Graph, backends: Sequence[Backend]) -> tuple[list[tuple[Backend, Graph]], list[Placement]]:
    """The stages of `graph` in order, and a record of each step."""
    choices = {node: _choose(node, backends) for node in graph.nodes}
    runs = groupby(graph.nodes, lambda node: choices[node][0])
    stages = [(backend, _stage(graph, tuple(nodes))) for backend, nodes in runs]
    records = (
        Placement(node.origin.name, node.origin.op, backend.name, reason)
        for node, (backend, reason) in choices.items()
    )
    return stages, list(dict.fromkeys(records))


def _choose(node: Node, backends: Sequence[Backend]) -> tuple[Backend, str | None]:
    reasons: list[str] = []
    for backend in backends:
        reason = backend.decline(node)
        if reason is None:
            return backend, "; ".join(reasons) or None
        reasons.append(f"{backend.name}: {reason}")
    raise UnsupportedError(f"{node.origin} cannot run on {'; '.join(reasons)}")


def _stage(graph: Graph, nodes: tuple[Node, ...]) -> Graph:
    members, made = set(nodes), {node.output for node in nodes}
    inputs = (tensor for node in nodes for tensor in node.reads if tensor not in made and not tensor.constant)
    outputs = (
        node.output
        for node in nodes
        if node.output in graph.outputs or not members.issuperset(graph.consumers[node.output])
    )
    return Graph(tuple(dict.fromkeys(inputs)), nodes, tuple(outputs))
