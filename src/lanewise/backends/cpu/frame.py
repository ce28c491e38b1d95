"""The words that a run shares with its kernels."""

from enum import IntEnum


class Frame(IntEnum):
    """Positions in the frame. A kernel's pointer is the word at one of them, plus an offset."""

    ZERO = 0
    ARENA = 1
    SCRATCH = 2
    SCRATCH_PER_THREAD = 3
    FAULT = 4
    """Set by a kernel that finds a bad index, which leaves the index and its limit in the next two words."""
    FAULT_VALUE = 5
    FAULT_LIMIT = 6
    AGAIN = 7
    """Set by the last step of a loop's body, to have the plan walked once more."""
    STEP = 8
    ITEM = 9
    """Where a paused run goes on. In a step that threads share, it only says that the items have been dealt."""
    EXTERNALS = 10
    """The addresses of the inputs, then the outputs."""
