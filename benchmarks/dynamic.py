"""Whole tasks in which shapes, branches and loops follow the data, checked and timed beside ONNX Runtime.

Usage: python benchmarks/run.py dynamic [NAME ...] [--vad SILERO]

SILERO is the path of `silero_vad.onnx` from the package silero-vad 5.1.2.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnxruntime

import lanewise
import suite
from engines import Inputs
from timing import OURS, error, print_heading, print_row

Run = Callable[[Inputs], list[np.ndarray]]
Task = Callable[[Run], Iterator[np.ndarray]]
"""Gives every result. What it feeds back comes from the engine that it is given."""

ROUNDS = 3


def detect(run: Run) -> Iterator[np.ndarray]:
    """Five pictures of random blocks, and a grey one in which nothing is found."""
    random = np.random.default_rng(0)
    for rows, columns in (12, 16), (16, 12), (9, 9), (7, 13), (15, 18):
        yield from run({"image": random.random((3, rows, columns), np.float32).repeat(25, 1).repeat(25, 2)})
    yield from run({"image": np.full((3, 300, 300), 0.45, np.float32)})


def encode(run: Run) -> Iterator[np.ndarray]:
    yield from run({"features": np.random.default_rng(0).standard_normal((1, 80, 3000), np.float32)})


def generate(run: Run) -> Iterator[np.ndarray]:
    """Fifty greedy tokens, from an empty cache."""
    ids, cache = np.array([[464, 3139, 286, 4881, 318]]), [np.zeros((1, 12, 0, 64), np.float32)] * 12
    for _ in range(50):
        past, total = cache[0].shape[2], cache[0].shape[2] + ids.shape[1]
        inputs = {"ids": ids, "mask": np.ones((1, total), np.int64), "positions": np.arange(past, total)[None]}
        logits, *cache = run(inputs | {f"past{index}": each for index, each in enumerate(cache)})
        ids = logits[:, -1:].argmax(-1)
        yield from (logits, ids)


def listen(run: Run) -> Iterator[np.ndarray]:
    """Ten seconds of a warbling tone in noise, 32 ms at a time."""
    moments, state = np.arange(160_000) / 16_000, np.zeros((2, 1, 128), np.float32)
    sound = 0.3 * np.sin(900 * moments + 40 * np.sin(19 * moments)) + np.random.default_rng(0).normal(
        0, 0.02, 160_000
    )
    for start in range(0, len(sound) - 576, 512):
        chunk = sound[None, start : start + 576].astype(np.float32)
        speech, state = run({"input": chunk, "state": state, "sr": np.array(16_000)})
        yield from (speech, state)


TASKS: dict[str, Task] = {
    "faster_rcnn": detect,
    "mask_rcnn": detect,
    "whisper_encoder": encode,
    "distilgpt2": generate,
}


def compare(name: str, path: Path, task: Task) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session, peer = lanewise.Session(path, threads=1), onnxruntime.InferenceSession(path, options)
    runs: list[Run] = [lambda inputs: list(session.run(inputs).values()), lambda inputs: peer.run(None, inputs)]
    pairs = list(zip(*map(task, runs), strict=True))
    worst = max(error(ours, theirs) for ours, theirs in pairs if theirs.size)
    if any(ours.shape != theirs.shape for ours, theirs in pairs) or not worst <= 1e-4:
        raise SystemExit(f"{name} differs from ONNX Runtime")
    rounds = [[seconds(task, run) for run in runs] for _ in range(ROUNDS)]
    milliseconds = [f"{statistics.median(times) * 1e3:.0f}" for times in zip(*rounds, strict=True)]
    speedup = statistics.median(theirs / ours for ours, theirs in rounds)
    found = [len(labels) for labels, _ in pairs if labels.dtype == np.int64] if task is detect else ""
    print_row([name, *milliseconds, f"{speedup:.2f}x", f"{worst:.0e}", found])


def seconds(task: Task, run: Run) -> float:
    start = time.perf_counter()
    list(task(run))
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(TASKS), help=", ".join(TASKS))
    parser.add_argument("--vad", type=Path)
    options = parser.parse_args()
    suite.build(*options.names, exporter="export_dynamic.py")
    print_heading("Milliseconds on 1 thread.", ["task", OURS, "ONNX Runtime", "vs peer", "worst error", "boxes"])
    for name in options.names:
        compare(name, suite.FOLDER / f"{name}.onnx", TASKS[name])
    if options.vad:
        compare("silero_vad", options.vad, listen)


if __name__ == "__main__":
    main()
