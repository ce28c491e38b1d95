"""Runs a traceable function: traces it when no earlier trace holds, plans each new shape, and executes."""

from __future__ import annotations

import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from lanewise.errors import DeviceError
from lanewise.graph.arrays import Array
from lanewise.graph.builder import Builder, Evaluate
from lanewise.graph.graph import Graph
from lanewise.graph.sizes import Binding, Dim
from lanewise.graph.tensor import Tensor
from lanewise.passes.pipeline import optimize
from lanewise.runtime.backend import Backend, Plan
from lanewise.runtime.placement import Placement, place

Body: TypeAlias = Callable[[Builder, Sequence[Tensor]], Sequence[Tensor]]
Names: TypeAlias = Callable[[int, int], tuple[Hashable, int] | None]
"""The name and a typical value of the open size at (input, axis), or None where the size is fixed."""

MOST_TRACES = 16
MOST_PLANS = 64
TYPICAL_LENGTH = 256


class Trace:
    """A placed and prepared graph, which holds for all the inputs that pass its guards."""

    def __init__(self, engine: Engine, arrays: Sequence[Array]) -> None:
        builder = Builder(engine.evaluate)
        self._signature = [(array.dtype, array.ndim) for array in arrays]
        self._symbols: dict[int, tuple[int, int]] = {}
        self._shapes = self._open_shapes(builder, engine.names, arrays)
        inputs = [builder.input(shape, array) for shape, array in zip(self._shapes, arrays, strict=True)]
        self.graph = optimize(builder.graph(engine.body(builder, inputs)))
        stages, self.placement = place(self.graph, engine.backends)
        self.programs = [(stage, backend.prepare(stage)) for backend, stage in stages]
        self.pinned = {position: array.tobytes() for position, array in builder.pinned.items()}
        self._scope = builder.scope

    def bind(self, arrays: Sequence[Array]) -> Binding | None:
        """The sizes of these inputs, if this trace holds for them."""
        if self._signature != [(array.dtype, array.ndim) for array in arrays] or not self.holds_values(arrays):
            return None
        sizes = Binding({key: arrays[index].shape[axis] for key, (index, axis) in self._symbols.items()})
        fits = all(sizes.shape(shape) == array.shape for shape, array in zip(self._shapes, arrays, strict=True))
        return sizes if fits and self._scope.admits(sizes) else None

    def holds_values(self, arrays: Sequence[Array]) -> bool:
        return all(arrays[position].tobytes() == content for position, content in self.pinned.items())

    def _open_shapes(self, builder: Builder, names: Names, arrays: Sequence[Array]) -> list[tuple[Dim, ...]]:
        """Axes share a symbol if they share both a name and a size: models often reuse a name loosely."""
        known: dict[tuple[Hashable, int], Dim] = {}

        def dim(index: int, axis: int, size: int) -> Dim:
            declared = names(index, axis)
            if declared is None:
                return size
            name, typical = declared
            if (name, size) not in known:
                key, known[name, size] = builder.scope.symbol(size, typical)
                self._symbols[key] = index, axis
            return known[name, size]

        return [tuple(dim(index, *each) for each in enumerate(array.shape)) for index, array in enumerate(arrays)]


@dataclass(frozen=True)
class Run:
    """A trace, planned for one set of shapes."""

    trace: Trace
    plans: list[tuple[Graph, Plan]]

    def execute(self, arrays: Sequence[Array]) -> list[Array]:
        graph = self.trace.graph
        values = dict(zip(graph.inputs, arrays, strict=True))
        for stage, plan in self.plans:
            values.update(zip(stage.outputs, plan.execute([values[each] for each in stage.inputs]), strict=True))
        results, taken = [], set(graph.inputs)
        for tensor in graph.outputs:
            if tensor.constant:
                results.append(tensor.constant.array().copy())
            else:
                results.append(values[tensor].copy() if tensor in taken else values[tensor])
            taken.add(tensor)
        return results


class Engine:
    def __init__(self, body: Body, names: Names, backends: Sequence[Backend], evaluate: Evaluate) -> None:
        self.body, self.names, self.backends, self.evaluate = body, names, backends, evaluate
        self.placement: list[Placement] = []
        self._traces: deque[Trace] = deque(maxlen=MOST_TRACES)
        self._runs: OrderedDict[Hashable, Run] = OrderedDict()
        self._lock = threading.Lock()

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        key = tuple([(array.shape, array.dtype) for array in arrays])
        try:
            run = self._runs.get(key)
            if run is None or (run.trace.pinned and not run.trace.holds_values(arrays)):
                with self._lock:
                    run = self._runs[key] = self._plan(arrays)
                    if len(self._runs) > MOST_PLANS:
                        self._runs.popitem(last=False)
            self.placement = run.trace.placement
            return run.execute(arrays)
        except MemoryError as error:
            raise DeviceError(f"out of memory: {error}") from error

    def _plan(self, arrays: Sequence[Array]) -> Run:
        for trace in self._traces:
            if sizes := trace.bind(arrays):
                break
        else:
            trace = Trace(self, arrays)
            self._traces.appendleft(trace)
            sizes = trace.bind(arrays)
            assert sizes, "a trace holds for the inputs that it was made from"
        return Run(trace, [(stage, program.resize(sizes)) for stage, program in trace.programs])
