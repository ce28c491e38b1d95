"""`lanewise profile`."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from lanewise.cli.array_files import read_inputs
from lanewise.cli.options import InputFiles, ModelFile, Signature, Threads
from lanewise.cli.terminal import refusals_as_one_line, say, show_table
from lanewise.errors import InputError
from lanewise.feeds import describe
from lanewise.formats.model import TensorInfo
from lanewise.graph.arrays import Array
from lanewise.runtime.profile import Sample, recording
from lanewise.session import Session


def profile(
    model: ModelFile,
    files: InputFiles = None,
    trace: Annotated[Path | None, typer.Option(help="Save the last run as a JSON trace for Perfetto.")] = None,
    runs: Annotated[int, typer.Option(min=1, help="Each step's time is its median over so many runs.")] = 10,
    threads: Threads = None,
    signature: Signature = None,
) -> None:
    """Time each step of a model on the CPU. An input of a fixed shape that is not given is made up.

    Example: lanewise profile resnet18.onnx --threads 1 --trace resnet18.json
    """
    with refusals_as_one_line():
        session = Session(model, threads=threads, signature=signature)
        feeds = read_inputs(files or (), [info.name for info in session.inputs])
        feeds |= {info.name: _made_up(info) for info in session.inputs if info.name not in feeds}
        session.run(feeds)
        recorded = []
        for _ in range(runs):
            with recording() as samples:
                session.run(feeds)
            recorded.append(samples)
        if trace:
            _write_trace(trace, recorded[-1])
    steps = _medians(recorded)
    total = sum(step.seconds for step in steps)
    show_table(
        ["step", "op", "result", "kernel", "backend", "ms", "share", "GFLOP/s"],
        (_row(step, total) for step in steps),
    )
    say(f"{len(steps)} steps take {total * 1e3:.3f} ms.")


def _made_up(info: TensorInfo) -> Array:
    """Floats between 0 and 1, or zeros of another type."""
    shape = [size for size in info.shape or () if isinstance(size, int)]
    if info.dtype is None or info.shape is None or len(shape) != len(info.shape):
        raise InputError(f"input {info.name!r} is {describe(info)}, which is not fixed: give it as a file")
    return (
        np.random.default_rng(0).random(shape).astype(info.dtype)
        if info.dtype.kind == "f"
        else np.zeros(shape, info.dtype)
    )


def _medians(runs: Sequence[Sequence[Sample]]) -> list[Sample]:
    """Over the runs that took the same steps as the last. With random operators, some may not."""
    nodes = [sample.node for sample in runs[-1]]
    alike = (run for run in runs if [sample.node for sample in run] == nodes)
    steps = zip(*alike, strict=True)
    return [replace(step[-1], seconds=statistics.median(each.seconds for each in step)) for step in steps]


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
