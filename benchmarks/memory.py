"""Shows whether memory stays flat over many sessions and many runs. Linux only.

Usage: python benchmarks/run.py memory

Each row is a new process, which never calls the garbage collector.
"""

import multiprocessing
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import onnx

import lanewise
import resident
import suite
from timing import print_heading, print_row

Step = Callable[[int], object]

_SMALL = """
<ir_version: 10, opset_import: ["": 19]>
net (float[1, 8, H, W] x, int64[1] row) => (y) <float factor = {{{factor}}}> {{
    features = Conv(x, filters)
    means = GlobalAveragePool(features)
    flat = Flatten(means)
    scores = MatMul(flat, dense)
    picked = Gather(scores, row)
    y = Mul(picked, factor)
}}"""


def small_model(factor: float = 2, classes: int = 64) -> bytes:
    model = onnx.parser.parse_model(_SMALL.format(factor=float(factor)))
    for name, shape in {"filters": (16, 8, 1, 1), "dense": (16, classes)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(shape, np.float32), name))
    return model.SerializeToString()


def feeds(height: int = 8, width: int = 8, row: int = 0) -> dict[str, np.ndarray]:
    return {"x": np.ones((1, 8, height, width), np.float32), "row": np.array([row])}


def sessions() -> Step:
    return lambda turn: lanewise.Session(small_model(turn + 2, classes=2**14)).run(feeds())


def large_sessions() -> Step:
    path, inputs = suite.network("resnet18")
    return lambda _: lanewise.Session(path).run(inputs)


def runs() -> Step:
    session = lanewise.Session(small_model())
    return lambda _: session.run(feeds())


def runs_of_new_shapes() -> Step:
    session = lanewise.Session(small_model())
    return lambda turn: session.run(feeds(2 + turn % 61, 2 + turn % 67))


def refused_runs() -> Step:
    session = lanewise.Session(small_model())

    def refused(turn: int) -> None:
        with suppress(lanewise.InputError):
            session.run(feeds(row=1 + turn))

    return refused


CASES = {
    "sessions, each with 1 MB of weights and a new kernel": (sessions, 1000),
    "sessions of ResNet-18": (large_sessions, 30),
    "runs": (runs, 100_000),
    "runs over 4,087 shapes": (runs_of_new_shapes, 100_000),
    "refused runs": (refused_runs, 100_000),
}


def measure(name: str) -> None:
    start, count = CASES[name]
    step, peaks = start(), []
    for turn in range(1, count + 1):
        step(turn)
        if turn in (1, count // 10, count // 2, count):
            peaks.append(f"{resident.peak():.1f}")
    print_row([f"{count:,} {name}", *peaks])


def main() -> None:
    suite.build("resnet18")
    print_heading("Peak resident MB.", ["", "the first", "to 10%", "10 to 50%", "50 to 100%"])
    with tempfile.TemporaryDirectory() as os.environ["LANEWISE_CACHE_DIR"]:
        for name in CASES:
            process = multiprocessing.get_context("spawn").Process(target=measure, args=[name])
            process.start()
            process.join()
            if process.exitcode:
                raise SystemExit(f"{name}: exit status {process.exitcode}")


if __name__ == "__main__":
    main()
