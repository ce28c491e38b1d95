"""Times whole networks beside ONNX Runtime, OpenVINO, MNN and ncnn."""

import os
import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import suite
from arithmetic import operations, peak
from engines import ENGINES, CannotRunError, Run, open_onnxruntime
from timing import OURS, error, print_heading, print_row, race, race_parser

OUR_LIMIT, PEER_LIMIT = 1e-4, 1e-2
"""How far from ONNX Runtime an engine may be and still be timed. Some peers' Winograd loses three digits."""


@contextmanager
def without_native_output() -> Iterator[None]:
    """MNN prints from C as it loads, which would break up the table."""
    saved = os.dup(1)
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


@without_native_output()
def checked_engines(name: str, threads: int, notes: set[str]) -> tuple[dict[str, Run], float]:
    """The engines that give the right answer, and lanewise's error."""
    path, inputs = suite.network(name)
    expected = open_onnxruntime(path, inputs, threads)()
    runs, errors = {}, {}
    for engine, open_engine in ENGINES.items():
        try:
            run = open_engine(path, inputs, threads)
            results = run()
            if [each.size for each in results] != [each.size for each in expected]:
                raise CannotRunError("its outputs have the wrong size")
            errors[engine] = max(map(error, results, expected))
            if not errors[engine] <= (OUR_LIMIT if engine == OURS else PEER_LIMIT):
                raise CannotRunError(f"its result is off by {errors[engine]:.1e}")
            runs[engine] = run
        except CannotRunError as reason:
            if engine == OURS:
                raise SystemExit(f"{name}: {reason}") from reason
            notes.add(f"{engine} is not timed on {name}: {reason}.")
    return runs, errors[OURS]


@cache
def operations_of(name: str) -> int:
    return operations(*suite.network(name))


def main() -> None:
    parser = race_parser(__doc__)
    parser.add_argument("--models", nargs="+", default=suite.SUITE, help="of the suite, or tv.NAME, or timm.NAME")
    parser.add_argument("--outside", dest="models", action="store_const", const=suite.OUTSIDE, help="14 others")
    options = parser.parse_args()
    suite.build(*options.models)
    notes: set[str] = set()
    for threads in options.threads:
        most = peak(threads)
        title = f"Milliseconds on {threads} thread(s). The multiply-add peak is {most / 1e9:.0f} GFLOP/s."
        print_heading(title, ["model", *ENGINES, "vs fastest", "of peak", "error"])
        speedups = {}
        for name in options.models:
            runs, ours_off = checked_engines(name, threads, notes)
            times = race(runs, options.rounds)
            speedups[name] = times.speedup_over_fastest
            cells = [f"{times.seconds(engine) * 1e3:.2f}" if engine in runs else "-" for engine in ENGINES]
            share = operations_of(name) / times.seconds(OURS) / most
            print_row([name, *cells, f"{speedups[name]:.2f}x", f"{share:.0%}", f"{ours_off:.0e}"])
        print(f"\nGeometric mean: {statistics.geometric_mean(speedups.values()):.2f}x.", end=" ")
        if cnns := [speedup for name, speedup in speedups.items() if name in suite.CNNS]:
            print(
                f"Over the {len(cnns)} CNNs: {statistics.geometric_mean(cnns):.2f}x, the lowest {min(cnns):.2f}x."
            )
    print("", *sorted(notes), sep="\n")


if __name__ == "__main__":
    main()
