"""Walks a model's operations, calling each operator to build the graph."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lanewise.errors import LanewiseError, ModelError, UnsupportedError
from lanewise.formats.model import Model, Operation
from lanewise.graph.builder import Builder
from lanewise.graph.graph import Origin
from lanewise.graph.tensor import Tensor
from lanewise.operators.registry import find

OLDEST_OPSET = 7


def check(model: Model) -> None:
    """Refuse what can be refused without shapes: unsupported operators, and names that nothing defines."""
    missing = sorted({each.op for each in model.operations if not find(each.op, model.opset)})
    if missing:
        raise UnsupportedError(f"unsupported operators: {', '.join(map(repr, missing))}")
    if model.operations and model.opset < OLDEST_OPSET:
        raise UnsupportedError(f"opset {model.opset} is not supported; the oldest is {OLDEST_OPSET}")
    defined = {"", *model.weights, *(info.name for info in model.inputs)}
    for operation in model.operations:
        for name in set(operation.inputs) - defined:
            raise ModelError(f"{_origin(operation)} reads {name!r}, which no earlier node defines")
        defined.update(operation.outputs)
    for info in model.outputs:
        if not info.name or info.name not in defined:
            raise ModelError(f"nothing defines the output {info.name!r}")


def trace(model: Model, builder: Builder, inputs: Sequence[Tensor]) -> list[Tensor]:
    tensors = {name: builder.constant(weight) for name, weight in model.weights.items()}
    tensors.update(zip((info.name for info in model.inputs), inputs, strict=True))
    for operation in model.operations:
        with attributed(builder, _origin(operation)):
            arguments = [tensors[name] if name else None for name in operation.inputs]
            results = _call(operation, model.opset, builder, arguments)
            if any(operation.outputs[len(results) :]):
                raise UnsupportedError(f"only its first {len(results)} outputs are supported")
            tensors.update(zip(operation.outputs, results, strict=False))
    return [tensors[info.name] for info in model.outputs]


@contextmanager
def attributed(builder: Builder, origin: Origin) -> Iterator[None]:
    """Name `origin` in the nodes built, and in any refusal."""
    builder.origin = origin
    try:
        yield
    except LanewiseError as error:
        raise type(error)(f"{origin}: {error}") from error
    except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError) as error:
        raise ModelError(f"{origin} has a missing or malformed input or attribute: {error}") from error


def _call(operation: Operation, opset: int, builder: Builder, arguments: list[Tensor | None]) -> list[Tensor]:
    operator = find(operation.op, opset)
    assert operator, "`check` refuses a model with an unknown operator"
    if unknown := sorted(operation.attributes.keys() - operator.parameters):
        raise UnsupportedError(f"unsupported attributes: {', '.join(map(repr, unknown))}")
    while arguments and arguments[-1] is None:
        arguments.pop()
    offered = {"builder": builder, "output_count": len(operation.outputs)}
    wanted = {name: value for name, value in offered.items() if name in operator.parameters}
    results = operator.function(*arguments, **operation.attributes, **wanted)
    return [results] if isinstance(results, Tensor) else list(results)


def _origin(operation: Operation) -> Origin:
    return Origin(operation.name, operation.op)
