"""`lanewise bench`."""

from dataclasses import asdict
from typing import Annotated

import typer

from lanewise.analysis.agreement import LIMITS
from lanewise.backends.reference.backend import ReferenceBackend
from lanewise.bench.engines import PEERS
from lanewise.bench.job import Job
from lanewise.bench.race import Comparison, Entry, Results, race
from lanewise.cli.inputs import all_inputs
from lanewise.cli.options import Feeding, Json, Opening, Shapes, within_option
from lanewise.cli.terminal import counted, megabytes, progress, say, show_json, show_table
from lanewise.devices import usable_cores
from lanewise.errors import InputError
from lanewise.feeds import checked_feeds
from lanewise.formats.files import Files
from lanewise.formats.loading import format_of, load
from lanewise.formats.model import Model
from lanewise.graph.quantized import QuantizedWeights, is_byte
from lanewise.runnable import Runnable

_FLOAT_LIMIT, _QUANTISED_LIMIT = 1e-2, 0.2
"""Some peers' Winograd loses three digits, and engines that round in other places part by whole steps."""


def bench(
    opening: Opening,
    feeding: Feeding,
    shapes: Shapes = None,
    compare: Annotated[bool, typer.Option("--compare", help="Time the peers that are installed too.")] = False,
    rounds: Annotated[int, typer.Option(min=1, help="Each engine runs for an eighth of a second a round.")] = 15,
    within: Annotated[float | None, within_option("With --compare, how far off an engine may be.")] = None,
    as_json: Json = False,
) -> None:
    """Measure a model's latency, load time and memory.

    An input that is not given is made up. The peers are ONNX Runtime, OpenVINO, LiteRT, MNN and ncnn.

    Example: lanewise bench resnet18.onnx --threads 1 --compare
    """
    if compare and opening.signature is not None:
        raise InputError("--compare runs a TFLite model's main graph, so it cannot go with --signature")
    with progress("Loading"):
        backend = opening.backends()[0].name
        job, comparison, absent = _prepare(opening, feeding, shapes, compare, within)
    options = {"backend": backend, "precision": opening.precision, "signature": opening.signature}
    with progress("Timing", ticking=False) as reached:
        results = race(job, options, comparison, rounds, reached)
    results.not_timed.update(absent)
    if as_json:
        inputs = {name: array.shape for name, array in job.inputs.items()}
        settings = {"backend": backend, "precision": opening.precision, "threads": job.threads, "inputs": inputs}
        show_json(settings | asdict(results))
        return
    _show(results, compare)
    say(f"lanewise ran on {backend} in {opening.precision}, with {counted(job.threads, 'thread')}.")
    if len(results.engines) > 1:
        say("The peers ran on the CPU in fp32, with as many.")


def _prepare(
    opening: Opening, feeding: Feeding, shapes: list[str] | None, compare: bool, within: float | None
) -> tuple[Job, Comparison | None, dict[str, str]]:
    files = Files.of(opening.model)
    model, kind = load(files, opening.signature), format_of(bytes(files.main.data[:8]), files.path)
    reference, names = Runnable(model, [ReferenceBackend()]), [info.name for info in model.inputs]
    arrays = checked_feeds(model.inputs, all_inputs(feeding, shapes, model.inputs), model.any_batch)
    inputs, outputs = dict(zip(names, arrays, strict=True)), [info.name for info in model.outputs]
    job = Job(opening.model, inputs, opening.threads or usable_cores(), outputs)
    if not compare:
        return job, None, {}
    peers = [peer for peer in PEERS if kind in peer.formats]
    if within is None:
        within = max(_QUANTISED_LIMIT if _is_quantised(model) else _FLOAT_LIMIT, LIMITS[opening.precision])
    expected = list(reference.run(inputs).values())
    comparison = Comparison([peer for peer in peers if peer.is_installed], kind, expected, within)
    return job, comparison, {peer.name: "it is not installed" for peer in peers if not peer.is_installed}


def _is_quantised(model: Model) -> bool:
    return any(is_byte(weight.dtype) or isinstance(weight, QuantizedWeights) for weight in model.weights.values())


def _show(results: Results, compare: bool) -> None:
    headings = [
        "engine",
        "min ms",
        "p50 ms",
        "p90 ms",
        "p99 ms",
        "runs",
        "load s",
        "memory",
        "error",
        "vs lanewise",
    ]
    columns = len(headings) if compare else -2
    show_table(headings[:columns], (_row(entry)[:columns] for entry in results.engines))
    for name, reason in results.not_timed.items():
        say(f"{name} is not timed: {reason.rstrip('.')}.")
    memory = "" if results.cold_memory_bytes is None else f" and {megabytes(results.cold_memory_bytes)}"
    say(f"With no kernel cached, lanewise's load takes {results.cold_load_seconds:.2f} s{memory}.")


def _row(entry: Entry) -> list[str]:
    times = [f"{entry.seconds[each] * 1e3:.3f}" for each in ("min", "p50", "p90", "p99")]
    memory = "-" if entry.memory_bytes is None else megabytes(entry.memory_bytes)
    compared = ["-" if entry.error is None else f"{entry.error:.0e}", f"{entry.ratio:.2f}x"]
    return [entry.engine, *times, str(entry.runs), f"{entry.load_seconds:.2f}", memory, *compared]
