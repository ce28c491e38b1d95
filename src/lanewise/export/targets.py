"""The systems that a model can be exported for."""

from typing import NamedTuple

from lanewise.backends.cpu.codegen.target import Target, default_target, named_target
from lanewise.errors import UnsupportedError


class _System(NamedTuple):
    triple: str
    baseline: str
    """The processor to generate for unless another is named."""


SYSTEMS = {
    "x86_64-linux-gnu": _System("x86_64-unknown-linux-gnu", "x86-64-v3"),
    "aarch64-linux-gnu": _System("aarch64-unknown-linux-gnu", "cortex-a53"),
    "aarch64-linux-android": _System("aarch64-unknown-linux-android21", "cortex-a53"),
    "arm64-apple-macos": _System("arm64-apple-macosx11.0.0", "cortex-a53"),
    "arm64-apple-ios": _System("arm64-apple-ios12.0.0", "cortex-a53"),
    "arm64-apple-ios-simulator": _System("arm64-apple-ios14.0.0-simulator", "cortex-a53"),
}


def export_target(system: str, cpu: str | None) -> Target:
    if system == "host":
        return default_target() if cpu is None else named_target(cpu)
    if system not in SYSTEMS:
        raise UnsupportedError(f"the target {system!r} is not one of host, {', '.join(SYSTEMS)}")
    triple, baseline = SYSTEMS[system]
    return named_target(baseline if cpu is None else cpu, triple)
