"""The CPU behind the backend contract."""

import lanewise.backends.cpu.creators  # noqa: F401  (registers the creators)
from lanewise.backends.cpu.codegen.target import Target, default_target
from lanewise.backends.cpu.creators.support import unless_supported
from lanewise.backends.cpu.lowering import Lowering, creators
from lanewise.backends.cpu.memory import Memory
from lanewise.backends.cpu.plan import CpuProgram
from lanewise.backends.cpu.runner import MOST_THREADS
from lanewise.graph.graph import Graph, Node


class CpuBackend:
    name = "cpu"

    def __init__(self, threads: int, target: Target | None = None, memory: Memory | None = None) -> None:
        self._threads = min(threads, MOST_THREADS)
        self._target, self._memory = target or default_target(), memory or Memory()

    def decline(self, node: Node) -> str | None:
        return creators.decline(node) or (unless_supported(node.tail.expression) if node.tail else None)

    def prepare(self, stage: Graph) -> CpuProgram:
        lowering = Lowering(stage, self._target, self._threads, self._memory)
        return CpuProgram(stage, lowering.executions, self._threads, self._memory)
