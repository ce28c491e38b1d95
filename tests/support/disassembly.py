"""The machine code of a model's kernels for an Arm core, compiled on any host and never run."""

import re
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from unittest import mock

from lanewise import Session
from lanewise.backends.cpu import backend
from lanewise.backends.cpu.codegen import jit
from lanewise.backends.cpu.codegen.target import Target, named_target
from lanewise.backends.cpu.lowering import Lowering
from lanewise.backends.cpu.memory import Memory

OBJDUMP = "aarch64-linux-gnu-objdump"
_INSTRUCTION = re.compile(r"^ +[0-9a-f]+:\t(.*?)\s*(?://.*)?$", re.MULTILINE)
_BRANCH = re.compile(r"(?:b|b\.\w+|[ct]bn?z)\s.*?([0-9a-f]+) <")


@dataclass(frozen=True)
class Listing:
    source: str
    target: Target

    @cached_property
    def instructions(self):
        with tempfile.NamedTemporaryFile() as file:
            file.write(jit.compile_object(self.source, self.target))
            file.flush()
            command = [OBJDUMP, "--disassemble", "--no-show-raw-insn", file.name]
            text = subprocess.check_output(command, text=True)
        return [line.replace("\t", " ") for line in _INSTRUCTION.findall(text)]

    @property
    def inner_loops(self):
        """From a branch's target down to that branch, with no other branch between."""
        matches = enumerate(map(_BRANCH.match, self.instructions))
        branches = [(int(found[1], 16) // 4, at) for at, found in matches if found]
        before = [-1, *(at for _, at in branches)]
        return [
            self.instructions[start : end + 1]
            for (start, end), previous in zip(branches, before, strict=False)
            if previous < start <= end
        ]


def count(pattern, instructions):
    return sum(bool(re.search(pattern, each)) for each in instructions)


class _Unloaded(Memory):
    def load(self, source, target):
        return Listing(source, target)


class _Lowered(BaseException):
    """Ends a run before it can enter foreign code."""


def executions_on(core, model, feeds, precision="fp32"):
    """Those of the model's first stage. The `code` of each is a `Listing`."""
    target, executions = named_target(core, "aarch64-unknown-linux-gnu"), []

    def lower(_, stage):
        executions.extend(Lowering(stage, target, 1, _Unloaded()).executions)
        raise _Lowered

    with (
        mock.patch.object(backend, "default_target", lambda: target),
        mock.patch.object(backend.CpuBackend, "prepare", lower),
        suppress(_Lowered),
    ):
        Session(model, precision=precision).run(feeds)
    return executions
