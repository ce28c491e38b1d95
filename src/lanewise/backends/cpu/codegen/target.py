"""The processor that code is generated for, as data."""

import os
from dataclasses import dataclass
from functools import cache

import llvmlite.binding as llvm

from lanewise.errors import UnsupportedError

_AVX2 = frozenset({"avx2", "fma", "bmi2"})
_AVX512 = _AVX2 | {"avx512f", "avx512vl", "avx512bw", "avx512dq"}

_NAMED: dict[str, frozenset[str]] = {
    **dict.fromkeys(("x86-64", "x86-64-v2", "nehalem"), frozenset({"sse2"})),
    **dict.fromkeys(("x86-64-v3", "haswell", "broadwell", "skylake", "alderlake"), _AVX2),
    **dict.fromkeys(("znver1", "znver2", "znver3"), _AVX2),
    **dict.fromkeys(("x86-64-v4", "skylake-avx512", "cascadelake", "icelake-server", "sapphirerapids"), _AVX512),
    **dict.fromkeys(("znver4", "znver5"), _AVX512),
}
"""The processors that `LANEWISE_CPU` may name. LLVM aborts the process on a name that it does not know."""


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    """The processor to schedule instructions for. `features` alone says which may be used."""
    features: str
    lanes: int
    """Floats in a vector."""
    registers: int
    has_masks: bool = False
    """Whether loading or storing some lanes of a vector is one cheap instruction."""

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")


def default_target() -> Target:
    """The host, or the processor that `LANEWISE_CPU` names if the host can run its code."""
    name = os.environ.get("LANEWISE_CPU")
    if not name:
        return host_target()
    if name not in _NAMED:
        raise UnsupportedError(f"LANEWISE_CPU={name!r} is not one of {', '.join(_NAMED)}")
    if missing := _NAMED[name] - _host_features():
        raise UnsupportedError(
            f"LANEWISE_CPU={name!r} needs {', '.join(sorted(missing))}, which this processor lacks"
        )
    return named_target(name)


def host_target() -> Target:
    return _target(llvm.get_host_cpu_name(), _host_features())


def named_target(name: str) -> Target:
    return _target(name, _NAMED[name])


def _target(cpu: str, features: frozenset[str]) -> Target:
    triple = llvm.get_process_triple()
    if not triple.startswith("x86_64"):
        return Target(triple, "generic", "", lanes=4, registers=32)
    level = _AVX512 if features >= _AVX512 else _AVX2 if features >= _AVX2 else features & {"sse2", "sse4.2"}
    flags = ",".join(f"+{feature}" for feature in sorted(level))
    if level == _AVX512:
        return Target(triple, cpu, flags, lanes=16, registers=32, has_masks=True)
    return Target(triple, cpu, flags, lanes=8 if level == _AVX2 else 4, registers=16)


@cache
def _host_features() -> frozenset[str]:
    if not llvm.get_process_triple().startswith("x86_64"):
        return frozenset()
    return frozenset(name for name, present in llvm.get_host_cpu_features().items() if present)
