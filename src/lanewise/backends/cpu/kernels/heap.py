"""A binary heap in scratch memory, and the keys by which elements sort."""

from typing import NamedTuple

import numpy as np

from lanewise.backends.cpu.codegen.kernel import Kernel
from lanewise.backends.cpu.codegen.pointer import Pointer
from lanewise.backends.cpu.codegen.values import Index, Value, minimum
from lanewise.graph.arrays import INT64
from lanewise.graph.sizes import Dim


class Entry(NamedTuple):
    key: Value
    tie: Value
    """Decides between equal keys."""

    def precedes(self, other: "Entry") -> Value:
        return (self.key < other.key) | (self.key.equals(other.key) & (self.tie < other.tie))


class Heap:
    """Once it is arranged, the least entry is at position 0."""

    def __init__(self, k: Kernel, capacity: Dim) -> None:
        self._k, self._words = k, k.scratch(capacity, 4).base.cast(INT64)

    def __getitem__(self, position: Index) -> Entry:
        return Entry(*((self._words + position * 2 + word).scalar() for word in range(2)))

    def __setitem__(self, position: Index, entry: Entry) -> None:
        for word, value in enumerate(entry):
            (self._words + position * 2 + word).store(value)

    def arrange(self, size: Index) -> None:
        for done in self._k.loop(size // 2):
            position = size // 2 - 1 - done
            self.replace(position, self[position], size)

    def pop(self, size: Index) -> Entry:
        """Take the least of `size` entries out."""
        least = self[0]
        self.replace(0, self[size - 1], size - 1)
        return least

    def replace(self, position: Index, entry: Entry, size: Index) -> None:
        """Put `entry` at `position`, and let it sink to its place."""
        k = self._k
        hole = k.variable(position)
        for again in k.repeat():
            left = hole.value * 2 + 1
            again.set(False)
            with k.when(left < size):
                right = k.index(minimum(left + 1, size - 1))
                child = self[right].precedes(self[left]).select(right, left)
                with k.when(self[child].precedes(entry)):
                    self[hole.value] = self[child]
                    hole.set(child)
                    again.set(True)
        self[hole.value] = entry


def sort_key(element: Pointer) -> Value:
    """An int64 that sorts as the element does. Both zeros are equal, and NaN is above every number."""
    dtype = element.dtype
    if dtype.kind != "f":
        whole = element.scalar().cast(INT64)
        return whole ^ -(2**63) if dtype == np.uint64 else whole
    signed = np.dtype(f"i{dtype.itemsize}")
    infinity = int(np.array(np.inf, dtype).view(signed))
    bits = element.cast(signed).scalar().cast(INT64)
    size = bits & int(np.iinfo(signed).max)
    return ((bits < 0) & (size <= infinity)).select(-size, size.at_most(infinity + 1))
