"""Makes `fork` wait for the threads that are loading, tracing or compiling.

Such a thread holds locks of lanewise, LLVM and Python's importer, which nothing in the child would ever release.
"""

import logging  # noqa: F401  (Its own hook has to be registered first, so that it locks only after the wait.)
import os
import threading
import weakref
from contextlib import AbstractContextManager

_own = threading.local()
_locks: "weakref.WeakSet[threading.RLock]" = weakref.WeakSet()
_joining = threading.RLock()
_held: "list[threading.RLock]" = []


def no_fork() -> AbstractContextManager[object]:
    """Enter it before any other lock. Each thread has its own, so threads do not wait for each other."""
    if not hasattr(_own, "lock"):
        with _joining:
            _locks.add(lock := threading.RLock())
        _own.lock = lock
    own: threading.RLock = _own.lock
    return own


def _hold() -> None:
    _joining.acquire()
    _held.append(_joining)
    for lock in list(_locks):
        lock.acquire()
        _held.append(lock)


def _release() -> None:
    held = _held.copy()
    _held.clear()
    for lock in reversed(held):
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_hold, after_in_parent=_release, after_in_child=_release)
