"""Estimates how near the NEON inner loops come to Neoverse N1's multiply-add peak. Nothing is run on Arm.

Needs Debian's `llvm-19` and `binutils-aarch64-linux-gnu`. The estimate takes every load for a hit in the
first-level cache, and leaves out whatever is outside those loops.
"""

import argparse
import math
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from statistics import harmonic_mean

import suite
from int8 import DYNAMIC, STATIC, quantised
from lanewise.backends.cpu.lowering import Execution
from lanewise.graph.graph import Node
from lanewise.graph.primitives import Conv, MatMul
from timing import print_heading, print_row

sys.path.append(str(suite.ROOT / "tests"))

from support.disassembly import MULTIPLY_ADD, OBJDUMP, SPILL, arm_core, count, executions_on

MCA, CORE = "llvm-mca-19", "neoverse-n1"
_PER_CYCLE = 2
"""Vector multiply-adds: `fmla` of 4 floats or 8 halves, or `sdot` of 16 bytes."""
_ITERATIONS = 100
_GOAL = 0.85
_KINDS = ("direct", "Winograd", "depthwise")
_BY_LANE = MULTIPLY_ADD + r".*\]$"


@dataclass(frozen=True)
class Layer:
    kind: str
    multiply_adds: int
    """Of the direct method."""
    share_of_peak: float
    spills: bool


@cache
def share_of_peak(loop: tuple[str, ...]) -> float:
    text = "top:\n" + re.sub(r"[0-9a-f]+ <.*>", "top", "\n".join(loop))
    options = ["-mtriple=aarch64", f"-mcpu={CORE}", f"-iterations={_ITERATIONS}", "-all-views=0", "-summary-view"]
    report = subprocess.check_output([MCA, *options], input=text, text=True, stderr=subprocess.DEVNULL)
    [cycles] = re.findall(r"Total Cycles: +(\d+)", report)
    return count(MULTIPLY_ADD, loop) * _ITERATIONS / (_PER_CYCLE * int(cycles))


def multiply_adds(node: Node) -> int:
    depth = node.inputs[1].shape[1:] if isinstance(node.primitive, Conv) else node.inputs[0].shape[-1:]
    return math.prod(map(int, (*node.output.shape, *depth)))


def judged(node: Node, step: Execution) -> Layer:
    """By its largest loop. With too little depth to loop over, that loop has its stores too."""
    is_window = step.kernel in ("slide", "stream") and node is step.node
    kind = "depthwise" if is_window else "Winograd" if step.kernel == "winograd" else "direct"

    def own(loops: list[list[str]]) -> list[list[str]]:
        """A product and the window after it may share a kernel, and only the product multiplies by lane."""
        return [loop for loop in loops if len(step.nodes) == 1 or bool(count(_BY_LANE, loop)) != is_window]

    loops = own(step.code.summing_loops) or own(step.code.inner_loops) or [step.code.instructions]
    largest = max(loops, key=lambda loop: count(MULTIPLY_ADD, loop))
    spills = any(count(SPILL, loop) for loop in own(step.code.summing_loops))
    return Layer(kind, multiply_adds(node), share_of_peak(tuple(largest)), spills)


def layers(name: str, precision: str) -> list[Layer]:
    path, feeds = suite.network(name)
    model = (quantised(name), feeds) if precision == "int8" else (path, feeds, precision)
    steps = [step for step in executions_on(arm_core(CORE), *model) if count(MULTIPLY_ADD, step.code.instructions)]
    return [
        judged(node, step) for step in steps for node in step.nodes if isinstance(node.primitive, Conv | MatMul)
    ]


def overall(some: list[Layer]) -> str:
    """As if each layer spent all its time in its loop."""
    shares, work = [each.share_of_peak for each in some], [each.multiply_adds for each in some]
    return f"{harmonic_mean(shares, work):.0%}" if some else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=suite.SUITE)
    parser.add_argument("--precisions", nargs="+", default=["fp32", "fp16", "int8"])
    options = parser.parse_args()
    if not (shutil.which(MCA) and shutil.which(OBJDUMP)):
        sys.exit("This needs: apt-get install llvm-19 binutils-aarch64-linux-gnu")
    for precision in options.precisions:
        title = f"ESTIMATE by llvm-mca, {precision}: the inner loops' share of the multiply-add peak of {CORE}."
        print_heading(title, ["model", "all layers", *_KINDS, f"at {_GOAL:.0%} or more", "that spill"])
        for name in options.models:
            if precision == "int8" and name not in (*STATIC, *DYNAMIC):
                continue
            found = layers(name, precision)
            kinds = ([each for each in found if each.kind == kind] for kind in _KINDS)
            reaching = f"{sum(each.share_of_peak >= _GOAL for each in found)} of {len(found)}"
            print_row([name, *map(overall, (found, *kinds)), reaching, sum(each.spills for each in found)])


if __name__ == "__main__":
    main()
