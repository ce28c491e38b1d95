"""Times rivals in turn, so that a machine whose speed drifts treats them alike."""

import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

OURS = "lanewise"
_BURST_SECONDS = 0.12
_PAUSE_SECONDS = 0.06
"""Long enough for the last rival's threads to stop spinning."""


@dataclass(frozen=True)
class Times:
    """Each rival's median seconds a call, in each round."""

    rounds: Mapping[str, Sequence[float]]

    def seconds(self, name: str) -> float:
        return statistics.median(self.rounds[name])

    def speedup(self, peer: str) -> float:
        """How many times faster lanewise is: the median of the rounds' ratios."""
        return statistics.median(a / b for a, b in zip(self.rounds[peer], self.rounds[OURS], strict=True))

    @property
    def speedup_over_fastest(self) -> float:
        return min(self.speedup(name) for name in self.rounds if name != OURS)


def race(rivals: Mapping[str, Callable[[], object]], rounds: int) -> Times:
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, call in rivals.items():
            time.sleep(_PAUSE_SECONDS)
            times[name].append(_burst(call))
    return Times(times)


def error(actual: np.ndarray, expected: np.ndarray) -> float:
    """L2 error, over the larger of the expected L2 norm and 0.003 x sqrt(size)."""
    difference = np.linalg.norm(np.ravel(actual).astype(np.float64) - np.ravel(expected))
    return float(difference / max(np.linalg.norm(np.ravel(expected)), 0.003 * np.sqrt(expected.size)))


def print_row(cells: Iterable[object]) -> None:
    """A row of a Markdown table."""
    first, *others = map(str, cells)
    print(f"| {first:<22} | {' | '.join(f'{cell:>12}' for cell in others)} |", flush=True)


def print_heading(title: str, columns: Sequence[str]) -> None:
    print(f"\n{title}\n")
    print_row(columns)
    print_row(["---", *["---:"] * (len(columns) - 1)])


def _burst(call: Callable[[], object]) -> float:
    """The first call only warms the caches and wakes the threads."""
    call()
    samples: list[float] = []
    while sum(samples) < _BURST_SECONDS:
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)
