"""Between float16 and float32, in integer instructions that every processor has.

Neither direction meets a float32 denormal, which a run would flush to zero.
"""

import numpy as np

from lanewise.backends.cpu.codegen.values import Value
from lanewise.graph.arrays import FLOAT16, FLOAT32, INT32

_UINT16, _UINT32 = np.dtype(np.uint16), np.dtype(np.uint32)
_DROPPED = 13
"""The bits of a float32's fraction that a float16 lacks."""
_REBIAS = (127 - 15) << 23
_SIGN, _INFINITY, _NAN, _SMALLEST_NORMAL = 0x8000, 0x7C00, 0x7E00, 0x0400


def widen(half: Value) -> Value:
    bits = half.bits_as(_UINT16).cast(_UINT32)
    size = bits & (_SIGN - 1)
    normal = (size << _DROPPED) + _REBIAS
    tiny = (size.bits_as(INT32).cast(FLOAT32) * 2.0**-24).bits_as(_UINT32)
    wide = (size < _SMALLEST_NORMAL).select(tiny, (size < _INFINITY).select(normal, normal + _REBIAS))
    return (wide | (bits & _SIGN) << 16).bits_as(FLOAT32)


def narrow(x: Value) -> Value:
    """To the nearest, and to even at a tie."""
    size = abs(x)
    bits = size.bits_as(_UINT32)
    almost_half = (1 << _DROPPED - 1) - 1
    normal = (bits - _REBIAS + almost_half + (bits >> _DROPPED & 1)) >> _DROPPED
    # The floats next to 0.5 are as far apart as the denormal halves, so this addition rounds and counts them.
    tiny = (size + 0.5).bits_as(_UINT32) - size.like(0.5).bits_as(_UINT32)
    rounded = (size < 2.0**-14).select(tiny, normal.at_most(_INFINITY))
    sign = x.bits_as(_UINT32) >> 16 & _SIGN
    return (x.is_nan().select(bits.like(_NAN), rounded) | sign).cast(_UINT16).bits_as(FLOAT16)
