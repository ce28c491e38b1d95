"""Ratios: of ten times the work, of more threads than cores, and of a trivial run to ONNX Runtime's. Linux only.

Usage: python benchmarks/run.py scaling
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import onnx

import lanewise
import resident
import suite
from engines import Inputs, open_onnxruntime
from timing import OURS, print_heading, print_row, race

ROUNDS = 3
CROWD = 64
RUNS_AT_ONCE = 4
"""Timed together, so that the median does not hide an occasional stall."""


def tenfold_batch(inputs: Inputs) -> Inputs:
    return {name: array.repeat(10, 0) for name, array in inputs.items()}


def tenfold_pixels(inputs: Inputs) -> Inputs:
    return {"image": np.tile(inputs["image"], (2, 5))}


def tenfold_boxes(inputs: Inputs) -> Inputs:
    return inputs | {"boxes": np.tile(inputs["boxes"], (10, 1))}


GROWTHS = [
    ("resnet18", "batch", tenfold_batch),
    ("resnet18", "pixels", tenfold_pixels),
    ("mobilenet_v2", "batch", tenfold_batch),
    ("mobilenet_v2", "pixels", tenfold_pixels),
    ("minilm", "batch", tenfold_batch),
    ("fast_rcnn", "boxes", tenfold_boxes),
]


def with_open_axes(name: str, declared: Inputs, large: Inputs) -> bytes:
    """The model, with every size that differs between the two left open."""
    model = onnx.load(suite.network(name)[0])
    for value in model.graph.input:
        sizes = zip(
            value.type.tensor_type.shape.dim, declared[value.name].shape, large[value.name].shape, strict=True
        )
        for axis, (dimension, before, after) in enumerate(sizes):
            if before != after:
                dimension.dim_param = f"axis {axis}"
    return model.SerializeToString()


def megabytes_to_run(model: bytes, inputs: Inputs) -> float:
    """Beyond the weights and the inputs."""
    session = lanewise.Session(model, threads=1)
    session.prepare({name: array.shape for name, array in inputs.items()})
    resident.peak()
    before = resident.megabytes()
    session.run(inputs)
    return resident.peak() - before


def grow(name: str, what: str, tenfold: Callable[[Inputs], Inputs]) -> None:
    small = declared = suite.network(name)[1]
    if what == "boxes":  # In a small picture they are nearly all of the work.
        small = {"image": small["image"][..., :96, :128].copy(), "boxes": small["boxes"] / np.float32(5)}
    large = tenfold(small)
    model = with_open_axes(name, declared, large)
    session = lanewise.Session(model, threads=1)
    times = race({OURS: partial(session.run, small), "large": partial(session.run, large)}, ROUNDS)
    memory = [megabytes_to_run(model, inputs) for inputs in (small, large)]
    cells = f"{times.seconds(OURS) * 1e3:.1f}", f"{times.speedup('large'):.1f}x", f"{memory[0]:.1f}"
    print_row([f"{name}, {what}", *cells, f"{memory[1] / memory[0]:.1f}x"])


@contextmanager
def one_free_core(busy: int) -> Iterator[None]:
    """Holds every thread of this process to one core, or to that and `busy` more, on which other processes spin."""
    allowed = os.sched_getaffinity(0)
    free, *others = sorted(allowed)[: 1 + busy]
    spin = "import os, sys; os.sched_setaffinity(0, [int(sys.argv[1])])\nwhile True: pass"
    spinners = [subprocess.Popen([sys.executable, "-c", spin, str(core)]) for core in others]
    try:
        _hold_to({free, *others})
        yield
    finally:
        _hold_to(allowed)
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def _hold_to(cores: set[int]) -> None:
    for thread in os.listdir("/proc/self/task"):  # noqa: PTH208
        os.sched_setaffinity(int(thread), cores)


def crowd(name: str) -> None:
    """The sessions are made while every core is allowed, so the crowded one has a thread for each."""
    path, inputs = suite.network(name)

    def several_runs(threads: int) -> Callable[[], object]:
        session = lanewise.Session(path, threads=threads)
        return lambda: [session.run(inputs) for _ in range(RUNS_AT_ONCE)]

    rivals = {OURS: several_runs(1), "crowd": several_runs(CROWD)}
    cells = []
    for busy in range(min(2, len(os.sched_getaffinity(0)))):
        with one_free_core(busy):
            times = race(rivals, 2 * ROUNDS)
        cells.append(f"{times.speedup('crowd'):.2f}x")
    print_row([name, *cells])


def trivial(count: int) -> None:
    ports = [", ".join(f"float[1, 8] {letter}{n}" for n in range(count)) for letter in "xy"]
    nodes = " ".join(f"y{n} = Relu(x{n})" for n in range(count))
    text = f'<ir_version: 10, opset_import: ["": 19]> net ({ports[0]}) => ({ports[1]}) {{ {nodes} }}'
    model = onnx.parser.parse_model(text).SerializeToString()
    inputs = {f"x{n}": np.ones((1, 8), np.float32) for n in range(count)}
    ours, theirs = partial(lanewise.Session(model).run, inputs), open_onnxruntime(model, inputs, 1)
    times = race({OURS: ours, "ORT": theirs}, ROUNDS)
    print_row([count, *(f"{times.seconds(name) * 1e6:.1f}" for name in (OURS, "ORT"))])


def main() -> None:
    print_heading("A run of Relu on 8 floats, in µs.", ["inputs and outputs", OURS, "ONNX Runtime"])
    for count in 1, 4:
        trivial(count)
    print_heading("Ten times the work, on one thread.", ["", "ms", "time", "MB", "memory"])
    for growth in GROWTHS:
        grow(*growth)
    columns = ["", "on 1 core", "1 free, 1 busy"]
    print_heading(f"The time with threads={CROWD}, over that with threads=1.", columns)
    for name in "mobilenet_v3_small", "resnet18", "minilm":
        crowd(name)


if __name__ == "__main__":
    main()
