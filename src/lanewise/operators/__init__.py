"""What each operator means, in primitives. Importing a family registers its operators."""

from lanewise.operators import (
    activations,
    arithmetic,
    blocks,
    constants,
    convolution,
    indexing,
    linear,
    normalization,
    pooling,
    reductions,
    resize,
    shapes,
)

__all__ = [
    "activations", "arithmetic", "blocks", "constants", "convolution", "indexing",
    "linear", "normalization", "pooling", "reductions", "resize", "shapes",
]  # fmt: skip
