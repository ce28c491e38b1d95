"""An open adapter, which every session of the process shares."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import wgpu

from lanewise.backends.gpu.adapters import Adapter
from lanewise.errors import DeviceError

_MOST_PIPELINES = 1024
_MOST_BYTES = 2**30
"""Keeps every address, and every count of texels, well inside 32 bits."""

_lock = threading.RLock()
"""One for all devices: those of OpenGL share a context, and wgpu ends the process if it waits long for that."""


@dataclass(frozen=True)
class Limits:
    buffer_bytes: int
    buffers: int
    """The storage buffers of one kernel."""


@dataclass(frozen=True)
class Pipeline:
    """Binding 0 holds the kernel's sizes, and the rest its buffers."""

    handle: Any
    layout: Any


class Device:
    def __init__(self, adapter: Adapter) -> None:
        self.adapter, self.has_failed = adapter, False
        self._process = os.getpid()
        with self.in_use():
            self.handle = adapter.handle.request_device_sync()
        limits = self.handle.limits
        largest = min(limits["max-storage-buffer-binding-size"], limits["max-buffer-size"], _MOST_BYTES)
        self.limits = Limits(largest, limits["max-storage-buffers-per-shader-stage"])
        self.pipeline = lru_cache(_MOST_PIPELINES)(self._compile)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Holds the device for one thread, and turns its failures into refusals."""
        if os.getpid() != self._process:
            raise DeviceError("a GPU cannot be used after a fork: start processes with the spawn method")
        with _lock:
            try:
                yield
            except (wgpu.GPUError, RuntimeError) as error:
                self.has_failed = True
                raise DeviceError(f"{self.adapter} failed: {' '.join(str(error).split())}") from error

    def _compile(self, source: str, writes: tuple[bool, ...]) -> Pipeline:
        kinds = ["uniform", *("storage" if written else "read-only-storage" for written in writes)]
        entries = [
            {"binding": binding, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": {"type": kind}}
            for binding, kind in enumerate(kinds)
        ]
        with self.in_use():
            layout = self.handle.create_bind_group_layout(entries=entries)
            handle = self.handle.create_compute_pipeline(
                layout=self.handle.create_pipeline_layout(bind_group_layouts=[layout]),
                compute={"module": self.handle.create_shader_module(code=source), "entry_point": "main"},
            )
        return Pipeline(handle, layout)


_devices: dict[Adapter, Device] = {}


def open_device(adapter: Adapter) -> Device:
    """After a failure the adapter is opened afresh, since its device may be lost."""
    if adapter not in _devices or _devices[adapter].has_failed:
        _devices[adapter] = Device(adapter)
    return _devices[adapter]
