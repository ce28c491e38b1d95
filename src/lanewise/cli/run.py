"""`lanewise run`."""

import time
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from lanewise.cli.array_files import check_destination, read_inputs, write_outputs
from lanewise.cli.options import InputFiles, ModelFile, Signature, Threads
from lanewise.cli.terminal import refusals_as_one_line, say, show_table
from lanewise.graph.arrays import Array
from lanewise.session import Session


def run(
    model: ModelFile,
    files: InputFiles = None,
    inputs: Annotated[list[str] | None, typer.Option("--input", "-i", help="One more input, as above.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Save the outputs: .npz or .npy.")] = None,
    backend: Annotated[str, typer.Option(help="Where to run.")] = "cpu",
    threads: Threads = None,
    precision: Annotated[str, typer.Option(help="The type of weights and activations.")] = "fp32",
    signature: Signature = None,
) -> None:
    """Run a model once and summarise its outputs.

    Example: lanewise run resnet18.onnx image.npy --output scores.npz
    """
    with refusals_as_one_line():
        session = Session(model, backend, threads, precision, signature=signature)
        if output:
            check_destination(output, len(session.outputs))
        feeds = read_inputs([*(files or ()), *(inputs or ())], [info.name for info in session.inputs])
        start = time.perf_counter()
        outputs = session.run(feeds)
        seconds = time.perf_counter() - start
        if output:
            write_outputs(output, outputs)
    rows = ([name, str(array.dtype), str(list(array.shape)), *_summary(array)] for name, array in outputs.items())
    show_table(["output", "type", "shape", "min", "mean", "max", "max at"], rows)
    for step in session.placement:
        if step.reason:
            say(f"{step.op} {step.name!r} ran on {step.backend} ({step.reason})")
    say(f"The run took {seconds:.2f} s, kernel generation included.")
    if output:
        say(f"Saved to {output}")


def _summary(array: Array) -> list[str]:
    if not array.size:
        return ["-"] * 4
    with np.errstate(all="ignore"):
        figures = array.min().item(), array.mean(dtype=np.float64).item(), array.max().item()
    position = [int(index) for index in np.unravel_index(array.argmax(), array.shape)]
    return [*(f"{figure:.5g}" if isinstance(figure, float) else str(figure) for figure in figures), str(position)]
