"""Times `precision="bf16"` beside OpenVINO's bf16 and lanewise's own fp32."""

import statistics
from collections.abc import Collection

import numpy as np

import suite
from engines import Inputs, Run, open_lanewise, open_onnxruntime, open_openvino
from timing import OURS, error, print_heading, print_row, race, race_parser

_PEER, _FLOATS = "OpenVINO", "own fp32"


def mean_errors(inputs: Inputs, oracle: Run, runs: Collection[Run]) -> np.ndarray:
    """Over several shuffles of the first input, in place. On a single input an error is partly luck."""
    first, random, errors = next(iter(inputs.values())).reshape(-1), np.random.default_rng(0), []
    for _ in range(8):
        expected = oracle()
        errors.append([max(map(error, run(), expected)) for run in runs])
        random.shuffle(first)
    return np.mean(errors, axis=0)


def main() -> None:
    parser = race_parser(__doc__)
    parser.add_argument("--models", nargs="+", default=suite.SUITE)
    options = parser.parse_args()
    for threads in options.threads:
        columns = ["model", OURS, _PEER, _FLOATS, f"vs {_PEER}", "vs fp32", "error", f"{_PEER}'s"]
        print_heading(f"Milliseconds on {threads} thread(s). Errors are from ONNX Runtime's fp32.", columns)
        speedups = []
        for name in options.models:
            model = *suite.network(name), threads
            runs = {OURS: open_lanewise(*model, "bf16"), _PEER: open_openvino(*model, "bf16")}
            errors = [f"{each:.1e}" for each in mean_errors(model[1], open_onnxruntime(*model), runs.values())]
            times = race(runs | {_FLOATS: open_lanewise(*model)}, options.rounds)
            speedups.append(times.speedup(_PEER))
            cells = [f"{times.seconds(engine) * 1e3:.2f}" for engine in times.rounds]
            print_row([name, *cells, f"{speedups[-1]:.2f}x", f"{times.speedup(_FLOATS):.2f}x", *errors])
        print(f"\nGeometric mean beside {_PEER}: {statistics.geometric_mean(speedups):.2f}x.")


if __name__ == "__main__":
    main()
