"""A loaded model, ready to run."""

import reprlib
from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lanewise.backends.reference.primitives import evaluate
from lanewise.destinations import checked_destinations, deliver, writable_in_place
from lanewise.devices import open_backends
from lanewise.errors import InputError, UnsupportedError
from lanewise.feeds import ShapeOrArray, checked_feeds, stand_ins
from lanewise.formats.files import Files, Source
from lanewise.formats.loading import load
from lanewise.formats.model import Model, TensorInfo
from lanewise.formats.snapshot import Snapshot
from lanewise.graph.arrays import Array
from lanewise.graph.sizes import TYPICAL_LENGTH
from lanewise.operators.tracing import check, trace
from lanewise.passes.recover_dilation import recover_dilation
from lanewise.passes.select_outputs import select_outputs
from lanewise.runtime.engine import Engine
from lanewise.runtime.placement import Placement

MOST_SELECTIONS = 32
"""How many lists of outputs, besides the model's own, a session keeps the kernels of."""
_PICKLE_VERSION = 1


class _Options(NamedTuple):
    backend: str
    threads: int | None
    precision: str
    signature: str | None


class Session:
    """Runs the model in a file, given by its path or its bytes.

    `threads=None` uses the cores that this process may use. Kernels are generated during the first run.
    A TFLite model's inputs and outputs go by their tensor names, unless `signature` picks a signature.
    """

    __module__ = "lanewise"  # A pickle names the class, and only this name is public.

    def __init__(
        self,
        model: Source,
        backend: str = "cpu",
        threads: int | None = None,
        precision: str = "fp32",
        *,
        signature: str | None = None,
    ) -> None:
        self._open(model, _Options(backend, threads, precision, signature))

    def _open(self, model: Source | Files, options: _Options) -> None:
        backends = open_backends(options.backend, options.threads, options.precision)
        self._files, self._options = model if isinstance(model, Files) else Files.of(model), options
        self._model = recover_dilation(load(self._files, options.signature))
        check(self._model)
        self._names = tuple(info.name for info in self._model.outputs)
        self._engine = Engine(partial(trace, self._model), partial(_open_size, self._model), backends, evaluate)
        self._engine_for = lru_cache(MOST_SELECTIONS)(partial(_selecting, self._model, self._engine))
        self._latest = self._engine

    @property
    def inputs(self) -> list[TensorInfo]:
        """The name, dtype, declared shape, scale and zero point of each input."""
        return list(self._model.inputs)

    @property
    def outputs(self) -> list[TensorInfo]:
        """The name, dtype, declared shape, scale and zero point of each output."""
        return list(self._model.outputs)

    @property
    def placement(self) -> list[Placement]:
        """Where each computing step of the latest run ran, and why if it fell back."""
        return list(self._latest.placement)

    def run(
        self,
        inputs: Mapping[str, ArrayLike],
        outputs: Iterable[str] | None = None,
        *,
        out: Mapping[str, Array] | None = None,
    ) -> dict[str, Array]:
        """The model's outputs by name, in its order, or else the tensors that `outputs` names, inner ones too.

        The caller owns them. Those named in `out` are written into the arrays there.
        """
        arrays = checked_feeds(self._model.inputs, inputs, self._model.any_batch)
        names = self._names if outputs is None else _checked_names(outputs)
        engine = self._latest = self._engine if names == self._names else self._engine_for(names)
        if out is None:
            return dict(zip(names, engine.run(arrays), strict=True))
        destinations = checked_destinations(names, out)
        results = engine.run(arrays, writable_in_place(destinations, arrays))
        for position, destination in destinations.items():
            results[position] = deliver(names[position], results[position], destination)
        return dict(zip(names, results, strict=True))

    def prepare(self, shapes: Mapping[str, ShapeOrArray] | None = None) -> bool:
        """Generate the kernels and pack the weights for inputs of these shapes, ahead of the first run.

        An input that is left out has its declared shape. One whose values set a size or pick a branch needs a
        NumPy array in place of its shape. Returns False if a part is left to the first run: loops, and whatever
        follows a size or a branch that depends on computed data.
        """
        declared, shapes = self._model.inputs, {} if shapes is None else shapes
        arrays = stand_ins(declared, shapes, self._model.any_batch)
        for position in sorted(self._engine.inputs_read(arrays)):
            if not isinstance(shapes.get(name := declared[position].name), np.ndarray | np.generic):
                raise InputError(f"the values of input {name!r} set a size or a branch, so give it as an array")
        self._latest = self._engine
        return self._engine.prepare(arrays)

    def __getstate__(self) -> dict[str, Any]:
        """The files' bytes and the options, in built-in types. Pickles get stored, so this form is a promise."""
        weights = {key: bytes(snapshot.data) for key, snapshot in self._files.weights.items()}
        files = {"name": self._files.name, "model": bytes(self._files.main.data), "weights": weights}
        return {"version": _PICKLE_VERSION, **files, "options": self._options._asdict()}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        if state["version"] > _PICKLE_VERSION:
            raise UnsupportedError("this session was pickled by a later release of lanewise")
        weights = {key: Snapshot(content) for key, content in state["weights"].items()}
        files = Files(Snapshot(state["model"]), Path(state["name"]) if state["name"] else None, weights)
        self._open(files, _Options(**state["options"]))


def _checked_names(outputs: Iterable[str]) -> tuple[str, ...]:
    if isinstance(outputs, Iterable) and not isinstance(outputs, str):
        names = tuple(outputs)
        if all(isinstance(name, str) for name in names):
            return tuple(dict.fromkeys(names))
    raise InputError(f"outputs: expected a list of names, got {reprlib.repr(outputs)}")


def _selecting(model: Model, engine: Engine, names: tuple[str, ...]) -> Engine:
    return engine.sibling(partial(trace, select_outputs(model, names)))


def _open_size(model: Model, index: int, axis: int) -> tuple[Hashable, int] | None:
    """An open first axis is taken for a batch, which on a device is typically 1."""
    shape = model.inputs[index].shape
    declared = None if shape is None else shape[axis]
    return None if isinstance(declared, int) else (declared or (index, axis), TYPICAL_LENGTH if axis else 1)
