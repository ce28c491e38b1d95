"""Lays out a stage's temporary buffers in one block of memory, by lifetime."""

from bisect import insort
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

Buffer = TypeVar("Buffer")


class Block(NamedTuple):
    size: int
    first: int
    last: int
    """The first and the last step that use it."""


def lifetimes_of(steps: Iterable[Iterable[Buffer]]) -> dict[Buffer, tuple[int, int]]:
    """The first and the last step that use each buffer, given the buffers of each step."""
    lifetimes: dict[Buffer, tuple[int, int]] = {}
    for step, buffers in enumerate(steps):
        for buffer in buffers:
            lifetimes[buffer] = lifetimes.get(buffer, (step,))[0], step
    return lifetimes


def lay_out(blocks: Sequence[Block], alignment: int) -> tuple[list[int], int]:
    """Each block's offset, and the arena's size. Blocks that are alive together never overlap.

    Each takes the lowest gap that fits, which is also the memory most likely to be in a cache.
    """
    offsets, total = [0] * len(blocks), 0
    alive: list[tuple[int, int, int]] = []
    for index in sorted(range(len(blocks)), key=lambda index: (blocks[index].first, -blocks[index].size)):
        size, first, last = blocks[index]
        size = -(-size // alignment) * alignment
        alive = [each for each in alive if each[2] >= first]
        offset = 0
        for start, stop, _ in alive:
            if start - offset >= size:
                break
            offset = stop
        insort(alive, (offset, offset + size, last))
        offsets[index], total = offset, max(total, offset + size)
    return offsets, total
