"""The systems that a model can be exported for."""

from typing import NamedTuple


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
