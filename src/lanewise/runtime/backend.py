"""The contract that every backend meets.

A *creator* is registered for a primitive and may decline a node. It makes an immutable *execution*: the kernel
chosen, the weights packed. A stage's executions are a *program*. `resize` does all the shape work and gives a
*plan*, whose `execute` decides nothing. Any number of threads may call `resize` and `execute` at once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from lanewise.graph.arrays import Array
from lanewise.graph.graph import Graph, Node
from lanewise.graph.primitives import Primitive
from lanewise.graph.sizes import Binding

Context = TypeVar("Context")
Execution = TypeVar("Execution")


class Plan(Protocol):
    def execute(self, inputs: Sequence[Array]) -> list[Array]:
        """From aligned, row-major arrays, which it leaves alone, to new ones that the caller owns."""


class Program(Protocol):
    def resize(self, sizes: Binding) -> Plan: ...


class Backend(Protocol):
    name: str

    def decline(self, node: Node) -> str | None:
        """Why this backend cannot run `node`, or None if it can."""

    def prepare(self, stage: Graph) -> Program:
        """Create the executions of a stage, none of whose nodes was declined."""


@dataclass(frozen=True)
class Creator(Generic[Context, Execution]):
    create: Callable[[Context, Node, Any], Execution]
    decline: Callable[[Node], str | None]


class Creators(Generic[Context, Execution]):
    """One backend's creators, by primitive. `Context` is whatever that backend's creators work on."""

    def __init__(self) -> None:
        self._creators: dict[type[Primitive], Creator[Context, Execution]] = {}

    def register(
        self, primitive: type[Primitive], decline: Callable[[Node], str | None] = lambda _: None
    ) -> Callable[[Callable[[Context, Node, Any], Execution]], Callable[[Context, Node, Any], Execution]]:
        def add(create: Callable[[Context, Node, Any], Execution]) -> Callable[[Context, Node, Any], Execution]:
            self._creators[primitive] = Creator(create, decline)
            return create

        return add

    def decline(self, node: Node) -> str | None:
        kind = type(node.primitive)
        return self._creators[kind].decline(node) if kind in self._creators else f"no kernel for {kind.__name__}"

    def create(self, context: Context, node: Node) -> Execution:
        return self._creators[type(node.primitive)].create(context, node, node.primitive)
