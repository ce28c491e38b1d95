"""Protocol Buffers' wire format, read in place.

The protobuf library copies every weight as it parses; this leaves them as views of the file.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from lanewise.errors import ModelError
from lanewise.graph.arrays import Array
from lanewise.limits import check_entries

_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_DAMAGED = "the file is truncated, damaged or of another format"


class Message:
    """The fields of one message, by number."""

    def __init__(self, data: memoryview) -> None:
        self._numbers: dict[int, list[int]] = defaultdict(list)
        self._chunks: dict[int, list[memoryview]] = defaultdict(list)
        position, end = 0, len(data)
        while position < end:
            tag, position = _varint(data, position)
            field, kind = tag >> 3, tag & 7
            if kind == _VARINT and field > 0:
                number, position = _varint(data, position)
                self._numbers[field].append(number)
                continue
            if kind == _DELIMITED:
                length, position = _varint(data, position)
                check_entries(len(self._chunks[field]) + 1)
            else:
                length = _FIXED_BYTES.get(kind, -1)
            if field <= 0 or not 0 <= length <= end - position:
                raise ModelError(_DAMAGED)
            self._chunks[field].append(data[position : position + length])
            position += length

    def __contains__(self, field: int) -> bool:
        return field in self._numbers or field in self._chunks

    def integers(self, field: int) -> list[int]:
        numbers = list(self._numbers.get(field, ()))
        for packed in self.chunks(field):
            position = 0
            while position < len(packed):
                number, position = _varint(packed, position)
                numbers.append(number)
        return numbers

    def integer(self, field: int) -> int:
        return self._numbers.get(field, [0])[-1]

    def floats(self, field: int, dtype: str = "<f4") -> Array:
        content = b"".join(self.chunks(field))
        if len(content) % np.dtype(dtype).itemsize:
            raise ModelError(_DAMAGED)
        return np.frombuffer(content, dtype)

    def chunks(self, field: int) -> list[memoryview]:
        return self._chunks.get(field, [])

    def texts(self, field: int) -> list[str]:
        return [str(chunk, "utf-8", "backslashreplace") for chunk in self.chunks(field)]

    def text(self, field: int) -> str:
        return ["", *self.texts(field)][-1]

    def messages(self, field: int) -> list[Message]:
        return [Message(chunk) for chunk in self.chunks(field)]

    def message(self, field: int) -> Message:
        return Message([memoryview(b""), *self.chunks(field)][-1])


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    """A signed 64-bit number, and the position after it."""
    value = shift = 0
    while position < len(data) and shift < 70:
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return (value + 2**63) % 2**64 - 2**63, position
        shift += 7
    raise ModelError(_DAMAGED)
