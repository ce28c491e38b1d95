"""Sets up an environment with the peers, and runs a benchmark in it.

Usage: python benchmarks/run.py [BENCHMARK] [OPTIONS]

BENCHMARK names a script in this folder. With none, the networks and the single operators are timed.
"""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "scripts"))

from environment import python_with  # noqa: E402

PEERS = ("onnxruntime", "openvino", "MNN", "ncnn", "ai-edge-litert", "onnx")
GPU_PEERS = ("onnxruntime", "onnx", "torch==2.14.1", "torchvision==0.29.1", "timm", "transformers")


def main(arguments: list[str]) -> int:
    name, peers = ("gpu-benchmark", GPU_PEERS) if arguments[:1] == ["gpu"] else ("benchmark", PEERS)
    python = python_with(name, "--editable", ".[all]", *peers)
    subprocess.run([python, "-m", "pip", "uninstall", "-qqy", "openvino-telemetry"], check=True)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    environment |= {"OPENBLAS_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}
    if arguments and not arguments[0].startswith("-"):
        commands = [arguments]
    else:
        commands = [["networks", *arguments]] if arguments else [["networks"], ["operators"]]
    return max(subprocess.call([python, HERE / f"{name}.py", *rest], env=environment) for name, *rest in commands)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
