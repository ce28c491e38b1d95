"""Weights that a model stores as integers, and the integer types narrower than a byte."""

from __future__ import annotations

import numpy as np

from lanewise.graph.arrays import Array, DType
from lanewise.graph.constant import Constant, digest


class QuantizedWeights(Constant):
    """Floats that are (integers - zero point) * scale. `sources` holds those three, which broadcast together.

    No float is stored: a float kernel computes them as it packs, and an integer kernel can pack the sources.
    """

    @classmethod
    def of_parts(cls, integers: Constant, zero_point: Constant, scale: Constant) -> QuantizedWeights:
        sources = integers, zero_point, scale
        key = digest(repr(["dequantized", *(source.key for source in sources)]).encode())
        return cls(key, integers.shape, scale.dtype, _dequantize, sources)


def _dequantize(integers: Array, zero_point: Array, scale: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(np.subtract(integers, zero_point, dtype=scale.dtype) * scale)


def narrow_integer(bits: int, signed: bool) -> DType:
    """An integer of under 8 bits. It takes a byte, and equals int8 or uint8 to all but `limits`."""
    return np.dtype(np.int8 if signed else np.uint8, metadata={"bits": bits})


def bits_of(dtype: DType) -> int:
    return int(dtype.metadata["bits"]) if dtype.metadata else 8 * dtype.itemsize


def limits(dtype: DType) -> tuple[int, int]:
    """The lowest and the highest value of an integer type."""
    count = 1 << bits_of(dtype)
    return (-count // 2, count // 2 - 1) if dtype.kind == "i" else (0, count - 1)


def unpack(packed: Array, dtype: DType) -> Array:
    """Each byte of the last axis as the narrow integers in it, from the low bits up."""
    bits = bits_of(dtype)
    at_top = packed.view(np.uint8)[..., None] << np.arange(8 - bits, -1, -bits, dtype=np.uint8)
    return (at_top.view(dtype) >> (8 - bits)).view(dtype).reshape(*packed.shape[:-1], -1)
