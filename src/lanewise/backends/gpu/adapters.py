"""The GPUs that are present, and the choice of one."""

from __future__ import annotations

import sys
import warnings
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from lanewise.errors import DeviceError

APIS = ("metal", "vulkan", "opengl")
"""From the most preferred."""

_KINDS = {"DiscreteGPU": "discrete", "IntegratedGPU": "integrated", "Unknown": "other", "CPU": "software"}
"""From the most preferred."""
_DRIVERS = {
    "metal": "Metal comes with macOS, and exists nowhere else",
    "vulkan": "install the GPU's Vulkan driver (on Debian: apt-get install libvulkan1 mesa-vulkan-drivers)",
    "opengl": "install a driver for OpenGL 4.3 or OpenGL ES 3.1 "
    "(on Debian: apt-get install libegl1 libegl-mesa0 libgl1-mesa-dri)",
}


@dataclass(frozen=True)
class Adapter:
    """One GPU, through one API."""

    api: str
    name: str
    driver: str
    kind: str
    handle: Any = field(repr=False)

    def __str__(self) -> str:
        return f"{self.api} on {self.name}"


@cache
def adapters() -> tuple[Adapter, ...]:
    """Those that can run compute shaders, the best first."""
    try:
        import wgpu
    except ImportError as error:
        raise DeviceError(f"the GPU backends need wgpu ({error}): pip install wgpu") from error
    found = []
    for handle in wgpu.gpu.enumerate_adapters_sync():
        info = handle.info
        api, kind = info["backend_type"].lower().removesuffix("es"), _KINDS.get(info["adapter_type"], "other")
        if api in APIS and handle.limits["max-compute-invocations-per-workgroup"]:
            found.append(Adapter(api, info["device"], info["description"], kind, handle))
    kinds = list(_KINDS.values())
    return tuple(sorted(found, key=lambda adapter: (kinds.index(adapter.kind), APIS.index(adapter.api))))


def choose(name: str) -> Adapter:
    """The best adapter of the API `name`, or of any if that is "gpu"."""
    for adapter in adapters():
        if name == "gpu" and adapter.kind == "software":
            message = f"the only GPU here is emulated in software ({adapter}); backend='cpu' is much faster"
            warnings.warn(message, stacklevel=4)
        if name in ("gpu", adapter.api):
            return adapter
    present = ", ".join(map(str, adapters())) or "none"
    advice = _DRIVERS.get(name) or _DRIVERS["metal" if sys.platform == "darwin" else "vulkan"]
    raise DeviceError(f"there is no {name} adapter (present: {present}); {advice}")
