"""Times float TFLite models beside LiteRT and OpenVINO."""

import os
from pathlib import Path

import numpy as np

import lanewise
from engines import CannotRunError, Inputs, Run, open_lanewise, open_litert, open_openvino
from timing import OURS, error, print_heading, print_row, race, race_parser

MODELS = ("blazeface-short-fp16", "portrait-slimnet", "selfie-seg-fp16", "ultraface-rfb320-s2b")
LIMIT = 2e-4
"""How far from LiteRT an engine may be and still be timed."""

ENGINES = {OURS: open_lanewise, "LiteRT": open_litert, "OpenVINO": open_openvino}


def random_inputs(path: Path) -> Inputs:
    """Floats from 0 to 1, or any bytes. An open size is taken for a batch of 1."""
    random, inputs = np.random.default_rng(0), {}
    for info in lanewise.Session(path).inputs:
        numbers = random.random([size or 1 for size in info.shape], np.float32)
        inputs[info.name] = numbers if info.dtype == np.float32 else (256 * numbers).astype(int).astype(info.dtype)
    return inputs


def checked_engines(path: Path, threads: int) -> tuple[dict[str, Run], float]:
    """The engines that give the right answer, and lanewise's error."""
    inputs = random_inputs(path)
    expected = open_litert(path, inputs, threads)()
    runs, errors = {}, {}
    for engine, open_engine in ENGINES.items():
        try:
            run = open_engine(path, inputs, threads)
            errors[engine] = max(map(error, run(), expected))
            if not errors[engine] <= LIMIT:
                raise CannotRunError(f"its result is off by {errors[engine]:.1e}")
            runs[engine] = run
        except CannotRunError as reason:
            if engine == OURS:
                raise SystemExit(f"{path.name}: {reason}") from reason
            print(f"{engine} is not timed on {path.name}: {reason}.")
    return runs, errors[OURS]


def main() -> None:
    parser = race_parser(__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="by default, four under $LANEWISE_TEST_MODELS/tflite")
    options = parser.parse_args()
    folder = os.environ.get("LANEWISE_TEST_MODELS")
    if not options.files and not folder:
        parser.error("name some .tflite files, or set LANEWISE_TEST_MODELS")
    for threads in options.threads:
        print_heading(f"Milliseconds on {threads} thread(s).", ["model", *ENGINES, "vs fastest", "error"])
        for path in options.files or [Path(folder, "tflite", f"{name}.tflite") for name in MODELS]:
            runs, ours_off = checked_engines(path, threads)
            times = race(runs, options.rounds)
            cells = [f"{times.seconds(engine) * 1e3:.2f}" if engine in runs else "-" for engine in ENGINES]
            print_row([path.stem, *cells, f"{times.speedup_over_fastest:.2f}x", f"{ours_off:.0e}"])


if __name__ == "__main__":
    main()
