"""From the `backend`, `threads` and `precision` that a user asks for to backends."""

import os
from numbers import Integral

from lanewise.backends.reference.backend import ReferenceBackend
from lanewise.errors import InputError, UnsupportedError
from lanewise.runtime.backend import Backend

_BACKENDS = ("cpu", "reference")
_PRECISIONS = ("fp32",)


def open_backends(name: str, threads: int | None, precision: str) -> list[Backend]:
    """The backend asked for, then those that it falls back to."""
    if name not in _BACKENDS:
        raise UnsupportedError(f"the backend {name!r} is not available; choose from {', '.join(_BACKENDS)}")
    if precision not in _PRECISIONS:
        raise UnsupportedError(
            f"the precision {precision!r} is not available; choose from {', '.join(_PRECISIONS)}"
        )
    if threads is not None and not (isinstance(threads, Integral) and threads >= 1):
        raise InputError(f"threads must be a positive whole number or None, not {threads!r}")
    if name == "reference":
        return [ReferenceBackend()]
    from lanewise.backends.cpu.backend import CpuBackend

    return [CpuBackend(int(threads or _usable_cores())), ReferenceBackend()]


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
