"""`lanewise profile`."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from lanewise.cli.inputs import all_inputs
from lanewise.cli.options import Feeding, Json, Opening, Shapes
from lanewise.cli.terminal import progress, say, show_json, show_table
from lanewise.errors import InputError, UnsupportedError
from lanewise.runtime.profile import Sample, recording


def profile(
    opening: Opening,
    feeding: Feeding,
    shapes: Shapes = None,
    trace: Annotated[Path | None, typer.Option(help="Save the last run as a JSON trace for Perfetto.")] = None,
    runs: Annotated[int, typer.Option(min=1, help="Each step's time is its median over so many runs.")] = 10,
    as_json: Json = False,
) -> None:
    """Time each step of a model on the CPU.

    An input that is not given is made up.

    Example: lanewise profile resnet18.onnx --threads 1 --trace resnet18.json
    """
    if opening.backend not in ("cpu", "reference"):
        raise UnsupportedError(f"steps are timed only on cpu and reference, not on {opening.backend!r}")
    with progress("Loading"):
        session = opening.session()
        feeds = all_inputs(feeding, shapes, session.inputs)
        session.run(feeds)
    recorded = []
    with progress("Timing", ticking=False) as reached:
        for done in range(runs):
            reached(done / runs)
            with recording() as samples:
                session.run(feeds)
            recorded.append(samples)
    if trace:
        _write_trace(trace, recorded[-1])
    steps = _medians(recorded)
    total = sum(step.seconds for step in steps)
    if as_json:
        show_json({"steps": list(map(_record, steps)), "seconds": total})
        return
    show_table(
        ["step", "op", "result", "kernel", "backend", "ms", "share", "GFLOP/s"],
        (_row(step, total) for step in steps),
    )
    say(f"{len(steps)} steps take {total * 1e3:.3f} ms.")


def _medians(runs: Sequence[Sequence[Sample]]) -> list[Sample]:
    """Over the runs that took the same steps as the last. With random operators, some may not."""
    nodes = [sample.node for sample in runs[-1]]
    alike = (run for run in runs if [sample.node for sample in run] == nodes)
    steps = zip(*alike, strict=True)
    return [replace(step[-1], seconds=statistics.median(each.seconds for each in step)) for step in steps]


def _record(step: Sample) -> dict[str, object]:
    measured = {name: getattr(step, name) for name in ("shape", "kernel", "backend", "operations", "seconds")}
    return asdict(step.node.origin) | measured


def _row(step: Sample, total: float) -> list[str]:
    origin, rate = step.node.origin, f"{step.operations / step.seconds / 1e9:.1f}" if step.operations else ""
    times = [f"{step.seconds * 1e3:.3f}", f"{step.seconds / total:.1%}", rate]
    return [origin.name, origin.op, str(list(step.shape)), step.kernel, step.backend, *times]


def _write_trace(path: Path, samples: Sequence[Sample]) -> None:
    """In the Trace Event Format, whose times are microseconds."""
    events = [
        {
            "name": sample.node.origin.name,
            "cat": sample.node.origin.op,
            "ph": "X",
            "pid": 1,
            "tid": 1,
            "ts": (sample.start - samples[0].start) * 1e6,
            "dur": sample.seconds * 1e6,
            "args": {"kernel": sample.kernel, "backend": sample.backend, "operations": sample.operations},
        }
        for sample in samples
    ]
    try:
        path.write_text(json.dumps({"traceEvents": events}), "utf-8")
    except OSError as error:
        raise InputError(f"cannot write {str(path)!r}: {error.strerror}") from error
