"""A stage's executions with every size and offset filled in: the table that the native runner walks."""

import ctypes
from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from lanewise.backends.cpu.codegen.kernel import Address
from lanewise.backends.cpu.frame import Frame
from lanewise.backends.cpu.lowering import Execution
from lanewise.backends.cpu.memory import Memory
from lanewise.backends.cpu.pool import shared_pool
from lanewise.backends.cpu.runner import MOST_ITEMS
from lanewise.backends.cpu.view import Buffer, Computed, External, Fixed, Temporary
from lanewise.errors import LanewiseError, UnsupportedError
from lanewise.graph.arrays import Array
from lanewise.graph.graph import Graph
from lanewise.graph.sizes import Binding, resolve
from lanewise.runtime.arena import Block


@runtime_checkable
class _ChecksData(Protocol):
    """A primitive whose kernel calls `require`."""

    def refusal(self, value: int, limit: int, /) -> LanewiseError: ...


class CpuProgram:
    def __init__(self, stage: Graph, executions: Sequence[Execution], threads: int, memory: Memory) -> None:
        self.stage, self.executions, self.threads, self.memory = stage, executions, threads, memory
        self.lifetimes: dict[Buffer, tuple[int, int]] = {}
        for step, execution in enumerate(executions):
            for address in execution.arguments:
                if isinstance(address, Address):
                    self.lifetimes[address.buffer] = self.lifetimes.get(address.buffer, (step,))[0], step

    def resize(self, sizes: Binding) -> "CpuPlan":
        return CpuPlan(self, sizes)


class CpuPlan:
    def __init__(self, program: CpuProgram, sizes: Binding) -> None:
        self._program, self._pool = program, shared_pool()
        self._outputs = [(sizes.shape(tensor.shape), tensor.dtype) for tensor in program.stage.outputs]
        self._tables: list[Array] = []
        places = self._place_buffers(sizes)
        words: list[int] = []
        starts = []
        for execution in program.executions:
            starts.append(len(words))
            for argument in execution.arguments:
                if isinstance(argument, Address):
                    base, offset = places[argument.buffer]
                    words += [base, offset + sizes(argument.offset)]
                else:
                    words.append(sizes(argument))
        self._arguments = np.array(words, np.int64)
        address = self._arguments.ctypes.data
        rows = zip(program.executions, starts, strict=True)
        self.steps = np.array(
            [(each.code.address, address + 8 * at, sizes(each.work)) for each, at in rows], np.int64
        )
        most_items = int(self.steps[:, 2].max())
        if most_items > MOST_ITEMS:
            raise UnsupportedError(f"a step of {most_items} work items is too large")
        self._threads = min(program.threads, most_items)
        self._frame = ctypes.c_int64 * (Frame.EXTERNALS + len(program.stage.inputs) + len(self._outputs))

    def execute(self, inputs: Sequence[Array]) -> list[Array]:
        memory = self._program.memory
        outputs = [memory.output(shape, dtype) for shape, dtype in self._outputs]
        arena = memory.borrow_arena(self._arena_bytes)
        base = arena.ctypes.data
        addresses = [array.ctypes.data for array in (*inputs, *outputs)]
        frame = self._frame(0, base, base + self._scratch, self._scratch_per_thread, 0, 0, 0, *addresses)
        failed = self._pool.run(self.steps.ctypes.data, len(self.steps), ctypes.addressof(frame), self._threads)
        memory.return_arena(arena)
        if failed:
            raise self._refusal(
                self._program.executions[failed - 1], frame[Frame.FAULT_VALUE], frame[Frame.FAULT_LIMIT]
            )
        return outputs

    def _place_buffers(self, sizes: Binding) -> dict[Buffer, tuple[int, int]]:
        """Each buffer's position in the frame, and its offset from the address there."""
        program = self._program
        places: dict[Buffer, tuple[int, int]] = {}
        blocks: dict[Buffer, Block] = {}
        for buffer, lifetime in program.lifetimes.items():
            match buffer:
                case Temporary(size):
                    blocks[buffer] = Block(sizes(size), *lifetime)
                case External(position):
                    places[buffer] = Frame.EXTERNALS + position, 0
                case Fixed(array):
                    places[buffer] = Frame.ZERO, array.ctypes.data
                case Computed(table):
                    self._tables.append(np.ascontiguousarray(resolve(table, sizes).array()))
                    places[buffer] = Frame.ZERO, self._tables[-1].ctypes.data
        self._scratch_per_thread = max(sizes(execution.scratch_bytes) for execution in program.executions)
        scratch = Block(self._scratch_per_thread * program.threads, -1, len(program.executions))
        (self._scratch, *offsets), self._arena_bytes = program.memory.lay_out([scratch, *blocks.values()])
        return places | {buffer: (Frame.ARENA, offset) for buffer, offset in zip(blocks, offsets, strict=True)}

    @staticmethod
    def _refusal(execution: Execution, value: int, limit: int) -> LanewiseError:
        primitive = execution.node.primitive
        assert isinstance(primitive, _ChecksData)
        refusal = primitive.refusal(value, limit)
        return type(refusal)(f"{execution.node.origin}: {refusal}")
