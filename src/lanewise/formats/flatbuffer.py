"""FlatBuffers from a file that may be damaged. The library reads them, and leaves every check to its caller."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import flatbuffers
import numpy as np
from numpy.typing import DTypeLike

from lanewise.errors import ModelError
from lanewise.graph.arrays import Array
from lanewise.limits import check_entries

_OUTSIDE = "an offset or a size points outside the file; it is truncated or damaged"


@contextmanager
def damage_refused() -> Iterator[None]:
    """Turn what the library raises for a wild offset, and a reader for a senseless field, into a refusal."""
    try:
        yield
    except struct.error as error:
        raise ModelError(_OUTSIDE) from error
    except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError, RecursionError) as error:
        raise ModelError(f"it is truncated or damaged ({error})") from error


class Allowance:
    """Bounds what is read by the size of the file, in which any number of offsets may lead to the same bytes."""

    def __init__(self, data: memoryview) -> None:
        self._left = 16 * len(data) + 2**16

    def spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise ModelError("it describes far more than it holds; it is damaged")


class Table:
    """A table whose fields go by their position in the schema, from 0. Use it under `damage_refused`.

    A union takes two positions: the number of its type, then its table. An absent vector is empty.
    """

    def __init__(self, data: memoryview, position: int, allowance: Allowance) -> None:
        allowance.spend(4)
        self._table, self._allowance = flatbuffers.table.Table(data, position), allowance

    @staticmethod
    def root(data: memoryview) -> Table:
        return Table(data, struct.unpack_from("<I", data)[0], Allowance(data))

    def __contains__(self, field: int) -> bool:
        return bool(self._offset(field))

    def scalar(self, field: int, dtype: DTypeLike, default: Any = 0) -> Any:
        offset = self._offset(field)
        return self._numbers(self._table.Pos + offset, 1, dtype).item() if offset else default

    def array(self, field: int, dtype: DTypeLike) -> Array:
        """A view of the file, which need not be aligned."""
        return self._numbers(*self._vector(field), dtype)

    def text(self, field: int) -> str:
        return _text(self.array(field, np.uint8))

    def texts(self, field: int) -> list[str]:
        lengths = ((at + 4, self._numbers(at, 1, np.uint32).item()) for at in self._targets(field))
        return [_text(self._numbers(start, length, np.uint8)) for start, length in lengths]

    def table(self, field: int) -> Table | None:
        offset = self._offset(field)
        return self._at(self._table.Indirect(self._table.Pos + offset)) if offset else None

    def tables(self, field: int) -> list[Table]:
        return [self._at(position) for position in self._targets(field)]

    def _offset(self, field: int) -> int:
        return int(self._table.Offset(4 + 2 * field))

    def _vector(self, field: int) -> tuple[int, int]:
        """Where the elements start, and how many there are."""
        offset = self._offset(field)
        return (self._table.Vector(offset), self._table.VectorLen(offset)) if offset else (0, 0)

    def _targets(self, field: int) -> list[int]:
        start, count = self._vector(field)
        offsets = self._numbers(start, count, np.uint32)
        check_entries(count)
        return [start + 4 * index + offset for index, offset in enumerate(offsets.tolist())]

    def _numbers(self, start: int, count: int, dtype: DTypeLike) -> Array:
        size = count * np.dtype(dtype).itemsize
        if start + size > len(self._table.Bytes):
            raise ModelError(_OUTSIDE)
        self._allowance.spend(size)
        return np.frombuffer(self._table.Bytes[start : start + size], dtype)

    def _at(self, position: int) -> Table:
        return Table(self._table.Bytes, position, self._allowance)


def _text(characters: Array) -> str:
    return characters.tobytes().decode(errors="replace")
