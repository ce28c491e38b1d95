"""The process's one pool of helper threads. They run native code, without the GIL, and sleep when idle."""

import ctypes
import os
import sys
import threading
from contextlib import suppress
from functools import cache
from typing import Any

from lanewise.backends.cpu import runner
from lanewise.backends.cpu.codegen import jit
from lanewise.backends.cpu.codegen.target import Target, host_target
from lanewise.backends.cpu.runner import LINE, MOST_THREADS, Board


class Pool:
    def __init__(self, target: Target) -> None:
        self._run = _native(runner.write_caller(target), target, parameters=5)
        self._help = _native(runner.write_helper(target), target, parameters=2)
        self._start_afresh()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_afresh)

    def run(self, steps: int, count: int, frame: int, threads: int) -> int:
        """Run a plan. While another run has the helpers, the caller works alone."""
        if threads == 1 or not self._busy.acquire(blocking=False):
            return int(self._run(steps, count, frame, 0, 1))
        try:
            with suppress(RuntimeError):
                while len(self._alarms) < threads - 1:
                    self._add_helper()
            for alarm in self._alarms[: threads - 1]:
                if alarm.locked():
                    alarm.release()
            return int(self._run(steps, count, frame, self._board, threads))
        finally:
            self._busy.release()

    def _start_afresh(self) -> None:
        self._busy = threading.Lock()
        self._alarms: list[threading.Lock] = []
        board = _immortal((ctypes.c_int64 * (Board.RANGES + MOST_THREADS * LINE))())
        if sys.platform == "win32":
            give_way = ctypes.windll.kernel32.SwitchToThread
        else:
            give_way = ctypes.CDLL(None).sched_yield
        board[Board.YIELD] = ctypes.cast(give_way, ctypes.c_void_p).value
        self._board = ctypes.addressof(board)

    def _add_helper(self) -> None:
        alarm, number = threading.Lock(), len(self._alarms) + 1

        def serve() -> None:
            while alarm.acquire():
                self._help(self._board, number)

        threading.Thread(target=serve, name=f"lanewise-{number}", daemon=True).start()
        self._alarms.append(alarm)


@cache
def shared_pool() -> Pool:
    return Pool(host_target())


def _native(source: str, target: Target, parameters: int) -> Any:
    code = _immortal(jit.load(source, target))
    return ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * parameters)(code.address)


def _immortal(value: Any) -> Any:
    """A daemon thread may still be using `value` while the interpreter shuts down, so it is never freed."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value
