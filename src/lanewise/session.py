"""A loaded model, ready to run."""

from collections.abc import Hashable, Mapping
from functools import partial

from numpy.typing import ArrayLike

from lanewise.backends.reference.primitives import evaluate
from lanewise.devices import open_backends
from lanewise.feeds import checked_feeds
from lanewise.formats.loading import Source, load
from lanewise.formats.model import Model, TensorInfo
from lanewise.graph.arrays import Array
from lanewise.graph.sizes import TYPICAL_LENGTH
from lanewise.operators.tracing import check, trace
from lanewise.passes.recover_dilation import recover_dilation
from lanewise.runtime.engine import Engine
from lanewise.runtime.placement import Placement


class Session:
    """Runs the model in a file, given by its path or its bytes.

    `threads=None` uses the cores that this process may use. Kernels are generated during the first run.
    A TFLite model's inputs and outputs go by their tensor names, unless `signature` picks a signature.
    """

    def __init__(
        self,
        model: Source,
        backend: str = "cpu",
        threads: int | None = None,
        precision: str = "fp32",
        *,
        signature: str | None = None,
    ) -> None:
        backends = open_backends(backend, threads, precision)
        self._model = recover_dilation(load(model, signature))
        check(self._model)
        self._engine = Engine(partial(trace, self._model), partial(_open_size, self._model), backends, evaluate)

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
        return list(self._engine.placement)

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """The outputs by name, in the model's order. The caller owns them."""
        results = self._engine.run(checked_feeds(self._model.inputs, inputs, self._model.any_batch))
        return {info.name: result for info, result in zip(self._model.outputs, results, strict=True)}


def _open_size(model: Model, index: int, axis: int) -> tuple[Hashable, int] | None:
    """An open first axis is taken for a batch, which on a device is typically 1."""
    shape = model.inputs[index].shape
    declared = None if shape is None else shape[axis]
    return None if isinstance(declared, int) else (declared or (index, axis), TYPICAL_LENGTH if axis else 1)
