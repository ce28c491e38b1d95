"""`lanewise devices`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import typer

from lanewise.backends.gpu.adapters import adapters
from lanewise.cli.kernel_checks import CHECKS, failure
from lanewise.cli.terminal import refusals_as_one_line, say, show_table
from lanewise.devices import PRECISIONS, open_backends, open_gpu, usable_cores
from lanewise.errors import DeviceError
from lanewise.runtime.backend import Backend


@dataclass(frozen=True)
class _Device:
    backend: str
    name: str
    kind: str
    details: str
    open: Callable[[str], Backend]
    """At a precision."""


def devices(
    test: Annotated[bool, typer.Option("--test", help="Run every kernel on each against the reference.")] = False,
    backend: Annotated[str | None, typer.Option(help="Only the devices of this backend.")] = None,
) -> None:
    """List the processor and the GPUs, the best GPU first."""
    with refusals_as_one_line():
        if backend:
            backend = open_backends(backend, None, "fp32")[0].name
        found = [device for device in (_processor(), *_gpus()) if backend in (None, device.backend)]
        rows = (
            [each.backend, each.name, each.kind, ", ".join(PRECISIONS[each.backend]), each.details]
            for each in found
        )
        show_table(["backend", "device", "kind", "precisions", "details"], rows)
        if test:
            failures = sum(_test(device, precision) for device in found for precision in PRECISIONS[device.backend])
            if failures:
                raise DeviceError(f"{failures} checks failed")


def _processor() -> _Device:
    from lanewise.backends.cpu.codegen.target import default_target

    target = default_target()
    details = f"{usable_cores()} cores, {target.lanes} floats a vector"
    return _Device(
        "cpu", target.cpu, "processor", details, lambda precision: open_backends("cpu", None, precision)[0]
    )


def _gpus() -> Iterator[_Device]:
    try:
        found = adapters()
    except DeviceError as error:
        say(str(error))
        return
    for adapter in found:
        yield _Device(adapter.api, adapter.name, f"{adapter.kind} GPU", adapter.driver, partial(open_gpu, adapter))


def _test(device: _Device, precision: str) -> int:
    """The number of failures."""
    backend, title = device.open(precision), f"{device.backend} on {device.name}, {precision}"
    failures = 0
    for check in CHECKS:
        if reason := failure(check, backend, precision):
            say(f"{title}: {check.name} FAILED: {reason}")
            failures += 1
    say(f"{title}: {len(CHECKS) - failures} of {len(CHECKS)} checks passed")
    return failures
