"""From a model to the object and its header."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lanewise.backends.cpu.backend import CpuBackend
from lanewise.devices import check_precision
from lanewise.errors import InputError
from lanewise.export.drafts import drafts
from lanewise.export.fixed_graph import fixed_graph
from lanewise.export.header import Port, header
from lanewise.export.image import Image
from lanewise.export.object_file import write_object
from lanewise.export.plan import make_plan
from lanewise.export.targets import export_target
from lanewise.feeds import stand_ins
from lanewise.formats.model import Model, TensorInfo
from lanewise.graph.tensor import Tensor
from lanewise.operators.tracing import check
from lanewise.passes.recover_dilation import recover_dilation

_NAME = re.compile("[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*")
"""C and C++ reserve identifiers with other underscores, once a suffix is added."""
_THREADS = 4
"""Steps are cut into enough work items for so many."""


@dataclass(frozen=True)
class Library:
    """What an export wrote."""

    object: Path
    header: Path
    cpu: str
    inputs: list[Port]
    outputs: list[Port]
    code_bytes: int
    """All of the object but the constants: instructions, and what the linker needs."""
    constant_bytes: int
    workspace_bytes: int


def export(
    model: Model,
    folder: Path,
    name: str = "net",
    target: str = "host",
    cpu: str | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    precision: str = "fp32",
) -> Library:
    """Write `name`.o and `name`.h. Files of those names are replaced only once both are ready."""
    if not _NAME.fullmatch(name):
        raise InputError(
            f"the name {name!r} has to start with a letter, and go on with ASCII letters and digits, "
            "which single underscores may join"
        )
    processor = export_target(target, cpu)
    check_precision("cpu", precision)
    model = recover_dilation(model)
    check(model)
    graph = fixed_graph(model, stand_ins(model.inputs, shapes or {}, model.any_batch))
    inputs, outputs = _ports(model.inputs, graph.inputs), _ports(model.outputs, graph.outputs)
    paths = folder / f"{name}.o", folder / f"{name}.h"
    with drafts(folder, paths) as (object_file, header_file), tempfile.TemporaryFile(dir=folder) as constants:
        image = Image(constants)
        plan = make_plan(graph, CpuBackend(_THREADS, processor, image), image)
        write_object(object_file, name, plan, image, processor)
        header_file.write(header(name, f"{target} ({processor.cpu})", inputs, outputs, plan.workspace).encode())
        code_bytes = object_file.tell() - image.size
    return Library(*paths, processor.cpu, inputs, outputs, code_bytes, image.size, plan.workspace.serial_bytes)


def _ports(declared: Sequence[TensorInfo], tensors: Sequence[Tensor]) -> list[Port]:
    return [
        Port(info.name, tensor.dtype, tuple(map(int, tensor.shape)), info.scale, info.zero_point)
        for info, tensor in zip(declared, tensors, strict=True)
    ]
