"""Exports networks, and gives their code size and their time beside a Session. Needs `cc` with OpenMP."""

import ctypes
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

import suite
from lanewise import Session
from lanewise.export.library import write_library
from lanewise.export.systems import SYSTEMS
from lanewise.formats.loading import load
from timing import OURS, print_heading, print_row, race, race_parser

_TARGETS = [
    *((target, None) for target in SYSTEMS),
    ("x86_64-linux-gnu", "x86-64-v4"),
    ("aarch64-linux-gnu", "cortex-a76"),
]
_CALLER = """
#include <stdlib.h>
#include "net.h"

#define INPUT(i) , tensors[i]
#define OUTPUT(i) , tensors[NET_INPUT_COUNT + i]
#define ARGUMENTS NET_EACH_INPUT(INPUT) NET_EACH_OUTPUT(OUTPUT)

static void parallel_for(void *pool, size_t count, void (*task)(void *, size_t), void *job) {
#pragma omp parallel for num_threads(THREADS)
    for (size_t index = 0; index < count; index++) task(job, index);
}

int run(void **tensors) {
    static void *workspace;
    if (!workspace) workspace = aligned_alloc(NET_WORKSPACE_ALIGNMENT, NET_PARALLEL_WORKSPACE_BYTES(THREADS));
    if (THREADS == 1) return net_run(workspace ARGUMENTS);
    return net_run_parallel(workspace, THREADS, parallel_for, NULL ARGUMENTS);
}
"""


def linked(folder: Path, threads: int, tensors: Sequence[np.ndarray]) -> Callable[[], int]:
    """A call of the model in `folder`, over these inputs and outputs."""
    source, shared = folder / "caller.c", folder / f"caller{threads}.so"
    source.write_text(_CALLER)
    options = ["-O2", "-fopenmp", "-shared", "-fPIC", f"-DTHREADS={threads}"]
    subprocess.run(["cc", *options, source, folder / "net.o", "-o", shared], check=True)
    run = ctypes.CDLL(str(shared)).run
    addresses = (ctypes.c_void_p * len(tensors))(*(tensor.ctypes.data for tensor in tensors))
    return lambda: run(addresses)


def measure(name: str, folder: Path, thread_counts: Sequence[int], rounds: int) -> None:
    path, feeds = suite.network(name)
    start = time.perf_counter()
    library = write_library(load(path), folder, shapes=shapes_of(feeds))
    cells = [name, f"{time.perf_counter() - start:.1f}", f"{library.code_bytes / 1e3:.0f}"]
    cells += [f"{size / 1e6:.1f}" for size in (library.constant_bytes, library.workspace_bytes)]
    inputs = [np.ascontiguousarray(feeds[port.name]) for port in library.inputs]
    for threads in thread_counts:
        session = Session(path, threads=threads)
        outputs = [np.empty(port.shape, port.dtype) for port in library.outputs]
        run = linked(folder, threads, [*inputs, *outputs])
        if run() or not all(map(np.array_equal, outputs, session.run(feeds).values())):
            raise SystemExit(f"{name}: the exported model's results are not the Session's")
        times = race({"exported": run, OURS: lambda session=session: session.run(feeds)}, rounds)
        cells += [f"{times.seconds('exported') * 1e3:.2f}", f"{times.speedup('exported'):.2f}x"]
    print_row(cells)


def code_sizes(name: str, folder: Path) -> Iterator[str]:
    path, feeds = suite.network(name)
    for target, cpu in _TARGETS:
        library = write_library(load(path), folder, "net", target, cpu, shapes_of(feeds))
        yield f"{library.code_bytes / 1e3:.0f}"


def shapes_of(feeds: dict[str, np.ndarray]) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in feeds.items()}


def main() -> None:
    parser = race_parser(__doc__)
    parser.add_argument("--models", nargs="+", default=suite.SUITE)
    options = parser.parse_args()
    suite.build(*options.models)
    timed = [heading for threads in options.threads for heading in (f"ms on {threads}", "of Session's time")]
    print_heading("Exported for the host.", ["model", "export s", "code KB", "weights MB", "workspace MB", *timed])
    for name in options.models:
        with tempfile.TemporaryDirectory() as folder:
            measure(name, Path(folder), options.threads, options.rounds)
    print_heading("KB of code on each target.", ["model", *(cpu or target for target, cpu in _TARGETS)])
    for name in options.models:
        with tempfile.TemporaryDirectory() as folder:
            print_row([name, *code_sizes(name, Path(folder))])


if __name__ == "__main__":
    main()
