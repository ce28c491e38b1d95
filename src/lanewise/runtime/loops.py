"""Runs a loop between two stages."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from lanewise.errors import ShapeError
from lanewise.graph.arrays import INT64, Array
from lanewise.runtime.cuts import Likely, Loop


class Iteration(Protocol):
    def once(self, arrays: Sequence[Array]) -> list[Array]:
        """From (iteration, condition, *carried) to (condition, *carried, *rows)."""


def run_loop(loop: Loop, body: Iteration, limit: int, condition: Array, carried: list[Array]) -> list[Array]:
    stacks = loop.results[len(carried) :]
    columns: list[list[Array]] = [[] for _ in stacks]
    done = 0
    while done < limit and condition:
        condition, *results = body.once([np.array(done, INT64), condition, *carried])
        carried, rows = results[: len(carried)], results[len(carried) :]
        for column, row in zip(columns, rows, strict=True):
            column.append(row[np.newaxis])
        done += 1
    return carried + [_stacked(loop, *pair) for pair in zip(columns, stacks, strict=True)]


def _stacked(loop: Loop, parts: list[Array], likely: Likely) -> Array:
    if not parts:
        return likely.nothing()
    if len({(part.shape[1:], part.dtype) for part in parts}) > 1:
        raise ShapeError(f"{loop.origin}: the values to stack differ in shape or type between iterations")
    return np.concatenate(parts)
