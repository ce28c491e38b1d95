"""Damages a FlatBuffer at random."""

import tracemalloc
from contextlib import suppress

import numpy as np

from lanewise import LanewiseError, Session

MOST_BYTES = 2**28


def assert_mutants_run_or_are_refused(model, feeds, seed):
    """Each has two bytes changed, or one word set to a value that readers often mishandle."""
    random = np.random.default_rng(seed)
    for _ in range(20):
        mutant = np.frombuffer(model, np.uint8).copy()
        words = mutant[: len(mutant) // 4 * 4].view(np.int32)
        if random.integers(2):
            mutant[random.integers(8, len(mutant), 2)] = random.integers(0, 256, 2)
        else:
            words[random.integers(len(words))] = random.choice([0, 1, -1, 3, 2**16, 2**31 - 1, -(2**31)])
        tracemalloc.start()
        try:
            with suppress(LanewiseError):
                Session(mutant.tobytes(), backend="reference").run(feeds)
            assert tracemalloc.get_traced_memory()[1] < MOST_BYTES
        finally:
            tracemalloc.stop()
