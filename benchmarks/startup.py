"""Times a new process to its first result, and measures its peak memory, beside ONNX Runtime. Linux only."""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial

import suite
from timing import print_heading, print_row

_SCRIPT = """
import sys, numpy, {module}
def kilobytes(field):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith(field))
inputs = dict(numpy.load(sys.argv[1] + ".npz"))
{imports}
before = kilobytes("VmRSS")
{run}
print(kilobytes("VmHWM") - before)
"""
OURS = _SCRIPT.format(
    module="lanewise",
    imports="import lanewise.backends.cpu.backend",
    run="lanewise.Session(sys.argv[1] + '.onnx').run(inputs)",
)
THEIRS = _SCRIPT.format(
    module="onnxruntime", imports="", run="onnxruntime.InferenceSession(sys.argv[1] + '.onnx').run(None, inputs)"
)


def first_result(script: str, name: str, cache: str) -> tuple[float, float]:
    """The seconds that the process took, and its peak megabytes above the imports."""
    environment = os.environ | {"LANEWISE_CACHE_DIR": cache, "ORT_DISABLE_TELEMETRY": "1"}
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", script, suite.FOLDER / name], env=environment)
    return time.perf_counter() - start, int(printed) / 1024


def main() -> None:
    names = "mobilenet_v2", "resnet50"
    suite.build(*names)
    compileall.compile_dir(suite.ROOT / "src", quiet=1)  # As pip does on installing, and has done for the peer.
    print_heading("A new process, to its first result.", ["model", "engine", "seconds", "vs ORT", "peak MB"])
    for name in names:
        rounds = []
        for _ in range(3):
            with tempfile.TemporaryDirectory() as cache:
                rounds.append(list(map(partial(first_result, name=name, cache=cache), (THEIRS, OURS, OURS))))
        for index, engine in enumerate(("ONNX Runtime", "empty cache", "warm cache")):
            seconds, megabytes = map(statistics.median, zip(*(each[index] for each in rounds), strict=True))
            ratio = statistics.median(each[index][0] / each[0][0] for each in rounds)
            print_row([name, engine, f"{seconds:.2f}", f"{ratio:.1f}x", f"{megabytes:.0f}"])


if __name__ == "__main__":
    main()
