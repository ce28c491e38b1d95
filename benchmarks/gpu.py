"""Times the suite and the MatMul shapes on a GPU, beside PyTorch: eager, TF32 off, host copies included.

Usage: python benchmarks/run.py gpu [OPTIONS]
"""

import argparse
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

import lanewise
import suite
from engines import Inputs, Run, open_onnxruntime
from lanewise.backends.gpu.adapters import choose
from operators import MATMUL_SHAPES, normal
from timing import OURS, error, print_heading, print_row, race

PEER = "PyTorch"
LIMITS = {"fp32": 2e-4, "fp16": 1e-2}
"""How far from the expected result an engine may be."""


@dataclass(frozen=True)
class Contest:
    name: str
    inputs: Inputs
    expected: list[np.ndarray]
    ours: Run
    peer: Callable[[], Callable]
    """Makes a function of PyTorch's tensors."""


def network(name: str, options: argparse.Namespace) -> Contest:
    path, inputs = suite.network(name)
    session = lanewise.Session(path, options.backend, precision=options.precision)
    session.run(inputs)
    if fallen := [step for step in session.placement if step.reason]:
        raise SystemExit(f"{name} fell back: {fallen}")
    expected = open_onnxruntime(path, inputs, threads=1)()
    peer = partial(torch_network, name, options.torch_device)
    return Contest(name, inputs, expected, lambda: list(session.run(inputs).values()), peer)


def product(rows: int, depth: int, columns: int, options: argparse.Namespace) -> Contest:
    a, b = normal(rows, depth), normal(depth, columns)
    ours = partial(lanewise.ops.matmul, a, b, backend=options.backend, precision=options.precision)
    name = f"matmul {rows}x{depth}x{columns}"
    return Contest(name, {"a": a, "b": b}, [a @ b], lambda: [ours()], lambda: lambda a, b: a @ b)


def contests(options: argparse.Namespace) -> Iterator[Contest]:
    yield from (network(name, options) for name in options.models)
    yield from (product(*shape, options) for shape in MATMUL_SHAPES)


def torch_network(name: str, device: str) -> Callable:
    """With the weights of the exported file."""
    from transformers import AutoModel

    from export import example

    if name != "minilm":
        return example(name)[0].eval().to(device)
    model = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval().to(device)
    return lambda **tokens: model(**tokens).last_hidden_state


def open_torch(contest: Contest, device: str) -> Run:
    import torch

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    function = contest.peer()

    @torch.inference_mode()
    def run() -> list[np.ndarray]:
        tensors = {name: torch.from_numpy(array).to(device) for name, array in contest.inputs.items()}
        result = function(*tensors.values()) if len(tensors) == 1 else function(**tensors)
        return [result.cpu().numpy()]

    return run


def checked_error(contest: Contest, engine: str, run: Run, precision: str) -> float:
    off = max(map(error, run(), contest.expected))
    if not off <= LIMITS[precision]:
        raise SystemExit(f"{contest.name}: {engine} is off by {off:.1e}")
    return off


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="gpu")
    parser.add_argument("--precision", default="fp32", choices=LIMITS, help="of lanewise; PyTorch stays fp32")
    parser.add_argument("--models", nargs="*", default=suite.SUITE, help="of the suite, or tv.NAME, or timm.NAME")
    parser.add_argument("--torch-device", default="cuda", help="mps on a Mac")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--check", action="store_true", help="only compare lanewise's results with ONNX Runtime's")
    options = parser.parse_args()
    suite.build(*options.models)
    if not options.check:
        import export  # noqa: F401  (it loads Triton, which crashes if a Mesa driver has loaded LLVM first)
    adapter = choose(options.backend)
    title = f"{adapter} ({adapter.kind} GPU), {options.precision}."
    timings = [] if options.check else [f"{OURS} ms", f"{PEER} ms", "vs peer"]
    print_heading(title, ["model", *timings, "error"])
    speedups = []
    for contest in contests(options):
        off, cells = checked_error(contest, OURS, contest.ours, options.precision), []
        if not options.check:
            peer = open_torch(contest, options.torch_device)
            checked_error(contest, PEER, peer, "fp32")
            times = race({OURS: contest.ours, PEER: peer}, options.rounds)
            speedups.append(times.speedup(PEER))
            cells = [*(f"{times.seconds(each) * 1e3:.2f}" for each in (OURS, PEER)), f"{speedups[-1]:.2f}x"]
        print_row([contest.name, *cells, f"{off:.0e}"])
    if speedups:
        print(f"\nGeometric mean: {statistics.geometric_mean(speedups):.2f}x.")


if __name__ == "__main__":
    main()
