"""The bytes of a model file, safe from whatever later happens to the file."""

from __future__ import annotations

import codecs
import mmap
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from lanewise.errors import ModelError
from lanewise.graph.arrays import Array

_KEPT_IN_MEMORY = 2**22


class Snapshot:
    """A large file is copied to an unnamed temporary file and mapped, so its bytes take no lasting memory.

    Mapping the file itself would crash the process when someone truncates it.
    """

    def __init__(self, content: bytes | mmap.mmap) -> None:
        self._content = content
        self.data = memoryview(content)

    @staticmethod
    def of(path: Path) -> Snapshot:
        try:
            if path.is_char_device():
                raise ModelError(f"cannot read {str(path)!r}: it is a device, which may never end")
            if path.stat().st_size > _KEPT_IN_MEMORY:
                # A container may have no temporary folder that it can write to, or a full one.
                with suppress(OSError), path.open("rb") as source, tempfile.TemporaryFile() as copy:
                    shutil.copyfileobj(source, copy, 2**20)
                    copy.flush()
                    return Snapshot(mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ))
            return Snapshot(path.read_bytes())
        except (OSError, ValueError) as error:
            raise ModelError(f"cannot read {str(path)!r}: {getattr(error, 'strerror', error)}") from error

    def refuse_if_pointer(self, subject: str) -> None:
        if bytes(self.data[:64]).removeprefix(codecs.BOM_UTF8).startswith(b"version https://git-lfs"):
            raise ModelError(f"{subject} is a Git LFS pointer; fetch the file with `git lfs pull`")

    def copy(self, part: memoryview, dtype: np.dtype) -> Array:
        """An aligned copy of a part of `data`, whose pages then go back to the system."""
        array = np.frombuffer(part, dtype).copy()
        self.release(len(part))
        return array

    def release(self, size: int) -> None:
        """Give the pages back to the system, if the `size` bytes just read make it worth the call."""
        if isinstance(self._content, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED") and size > 2**16:
            self._content.madvise(mmap.MADV_DONTNEED)
