"""The native code that walks a plan and shares each step's work items among threads.

The caller deals a step's items into one range for each thread. A thread takes items from the front of its own
range, and then from the back of the others', so the caller alone can finish if a helper never turns up.
A helper touches the plan only while it holds an item, so a run never has to wait for helpers to leave.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from lanewise.backends.cpu.codegen.function import Function, Variable
from lanewise.backends.cpu.codegen.pointer import Pointer
from lanewise.backends.cpu.codegen.target import Target
from lanewise.backends.cpu.codegen.values import Index, Value, minimum
from lanewise.backends.cpu.frame import Frame
from lanewise.graph.arrays import INT32, INT64

STEP_WORDS = 3
"""A step is its kernel's address, the address of its arguments, and its number of work items."""
LINE = 16
"""Words that different threads write stay this far apart."""

# A range is one word: its first item, the item after its last, and how many threads may take from it.
_BITS = 27
MOST_ITEMS = 2**_BITS - 1
MOST_THREADS = 256

_SPINS_BEFORE_YIELD = 256
_SPINS_BEFORE_SLEEP = 20_000


class Board(IntEnum):
    """Positions in the memory that the threads share."""

    YIELD = 0
    """The address of the system's function that gives way to another thread."""
    RUNNING = 1
    STEP = LINE
    FRAME = LINE + 1
    UNFINISHED = 2 * LINE
    RANGES = 3 * LINE


def write_caller(target: Target) -> str:
    """run(steps, count, frame, board, threads) gives the number, from 1, of a step that faulted, or 0."""
    f = Function(target, parameters=5)
    steps, frame, board = (f.pointer(f.parameters[position], INT64) for position in (0, 2, 3))
    count, threads = f.parameters[1], f.parameters[4]
    failed = f.variable(0)
    with flushing_denormals(f):
        with f.when(threads > 1):
            _word(board, Board.RUNNING).store_atomic(1)
        for again in f.repeat():
            for index in f.loop(count):
                with f.when(failed.value.equals(0)):
                    _do_step(f, board, steps + index * STEP_WORDS, frame, threads)
                    failed.set(_word(frame, Frame.FAULT).load_atomic() * (index + 1))
            again.set(failed.value.equals(0) & (_word(frame, Frame.AGAIN).scalar() > 0))
        with f.when(threads > 1):
            _word(board, Board.RUNNING).store_atomic(0)
    f.finish(failed.value)
    return f.source()


def write_helper(target: Target) -> str:
    """help(board, thread) works until it has been idle for a while with no run in progress."""
    f = Function(target, parameters=2)
    board, me = f.pointer(f.parameters[0], INT64), f.parameters[1]
    spins = f.variable(0)
    with flushing_denormals(f):
        for again in f.repeat():
            first, stop, threads = _unpack(_range(board, me).load_atomic())
            with f.when(first < stop):
                take_items(f, board, me, threads)
                spins.set(0)
            _spin(f, board, spins)
            with f.when(spins.value > _SPINS_BEFORE_SLEEP):
                again.set(_word(board, Board.RUNNING).load_atomic() > 0)
    return f.source()


def _do_step(f: Function, board: Pointer, step: Pointer, frame: Pointer, threads: Value) -> None:
    items = (step + 2).scalar()
    shared = (threads > 1) & (items > 1)
    with f.when(~shared):
        for item in f.loop(items):
            do_item(f, step, frame, item, 0)
    with f.when(shared):
        _share_step(f, board, step, frame, minimum(threads, items))


def deal_items(f: Function, board: Pointer, step: Pointer, frame: Pointer, threads: Index) -> None:
    items = (step + 2).scalar()
    _word(board, Board.STEP).store(step.address())
    _word(board, Board.FRAME).store(frame.address())
    _word(board, Board.UNFINISHED).store_atomic(items)
    for thread in f.loop(threads):
        first, stop = items * thread // threads, items * (thread + 1) // threads
        _range(board, thread).store_atomic(first | stop << _BITS | f.index(threads) << 2 * _BITS)


def _share_step(f: Function, board: Pointer, step: Pointer, frame: Pointer, threads: Index) -> None:
    deal_items(f, board, step, frame, threads)
    take_items(f, board, 0, threads)
    spins = f.variable(0)
    for again in f.repeat():
        waiting = _word(board, Board.UNFINISHED).load_atomic() > 0
        with f.when(waiting):
            _spin(f, board, spins)
        again.set(waiting)


def take_items(f: Function, board: Pointer, me: Index, threads: Index) -> None:
    done = f.variable(0)
    for turn in f.loop(threads):
        slot, own = _range(board, (me + turn) % threads), f.index(turn).equals(0)
        for again in f.repeat():
            word = slot.load_atomic()
            first, stop, allowed = _unpack(word)
            available = (first < stop) & (me < allowed)
            again.set(available)
            with f.when(available), f.when(slot.replace_atomic(word, own.select(word + 1, word - (1 << _BITS)))):
                step, frame = (f.pointer(_word(board, at).scalar(), INT64) for at in (Board.STEP, Board.FRAME))
                do_item(f, step, frame, own.select(first, stop - 1), me)
                done.set(done.value + 1)
    _word(board, Board.UNFINISHED).add_atomic(-done.value)


def do_item(f: Function, step: Pointer, frame: Pointer, item: Index, thread: Index) -> None:
    scratch = _word(frame, Frame.SCRATCH).scalar() + _word(frame, Frame.SCRATCH_PER_THREAD).scalar() * thread
    f.call_address(step.scalar(), (step + 1).scalar(), frame.address(), item, scratch)


def _spin(f: Function, board: Pointer, spins: Variable) -> None:
    """Wait a moment. Now and then give way, in case the thread being waited for shares this core."""
    if f.target.is_x86:
        f.call("x86.sse2.pause")
    else:
        f.call("aarch64.isb", ["i32 15"])
    spins.set(spins.value + 1)
    with f.when((spins.value % _SPINS_BEFORE_YIELD).equals(0)):
        f.call_address(_word(board, Board.YIELD).scalar())


@contextmanager
def flushing_denormals(f: Function) -> Iterator[None]:
    """Denormal numbers are up to a hundred times slower. The thread's own mode comes back afterwards."""
    if f.target.is_x86:
        saved, changed = f.stack(INT32, 1), f.stack(INT32, 1)
        f.call("x86.sse.stmxcsr", [saved])
        changed.store(saved.scalar() | 0x8040)
        f.call("x86.sse.ldmxcsr", [changed])
        yield
        f.call("x86.sse.ldmxcsr", [saved])
    else:
        mode = f.intrinsic("aarch64.get.fpcr", [], INT64, 1, reads_memory=True)
        f.call("aarch64.set.fpcr", [mode | 1 << 24])
        yield
        f.call("aarch64.set.fpcr", [mode])


def _word(memory: Pointer, position: IntEnum) -> Pointer:
    return memory + int(position)


def _range(board: Pointer, thread: Index) -> Pointer:
    return _word(board, Board.RANGES) + thread * LINE


def _unpack(word: Value) -> tuple[Value, Value, Value]:
    return word & MOST_ITEMS, word >> _BITS & MOST_ITEMS, word >> 2 * _BITS
