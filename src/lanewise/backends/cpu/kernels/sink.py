"""Where a kernel's results go: through the node's tail, into its output."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lanewise.backends.cpu.codegen import functions
from lanewise.backends.cpu.codegen.kernel import Groups, Kernel
from lanewise.backends.cpu.codegen.values import Index, Value
from lanewise.backends.cpu.view import View
from lanewise.graph.expression import Expression

_LONG_FUNCTIONS = {"exp", "log", "sigmoid", "tanh", "erf", "pow", "sin", "cos", "atan"}


@dataclass(frozen=True)
class Sink:
    """`views` are the output, then the expression's operands other than the result, all of one shape."""

    views: tuple[View, ...]
    expression: Expression

    @property
    def output(self) -> View:
        return self.views[0]

    @property
    def is_long(self) -> bool:
        """Whether the tail is too much code to repeat for every vector of a tile."""
        calls = self.expression.calls
        return len(calls) > 8 or any(call.function in _LONG_FUNCTIONS for call in calls)

    def map(self, change: Callable[[View], View]) -> Sink:
        return Sink(tuple(map(change, self.views)), self.expression)


class Writer:
    """A sink inside a kernel."""

    def __init__(self, k: Kernel, sink: Sink, groups: Groups | None = None) -> None:
        self._k, self._expression = k, sink.expression
        self._output, *self._operands = (k.access(view, groups) for view in sink.views)

    def store(self, coordinates: Sequence[Index], result: Value | None, count: Index, axis: int = -1) -> None:
        """Store `count` lanes along `axis`. An elementwise kernel has no result, only operands."""
        k = self._k
        loaded = [operand.load(coordinates, count, axis) for operand in self._operands]
        value = self._expression.evaluate(
            loaded if result is None else [result, *loaded],
            lambda scalar: k.constant(scalar.value, scalar.dtype, k.lanes),
            functions.apply,
        )
        self._output.store(coordinates, value, count, axis)
