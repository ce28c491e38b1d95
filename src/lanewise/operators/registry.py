"""The table of operators, and the helpers that read their arguments.

An operator is a function. Its inputs arrive by position and its attributes by name, so one parameter serves
where a later opset turned an attribute into an input. It may ask for `builder` and `output_count` by name.
It gives a tensor, a list of them, or a `script.Call` if it can finish only once some of them are computed.
"""

import inspect
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from lanewise.graph.sizes import Dim
from lanewise.graph.tensor import Tensor

Function = TypeVar("Function", bound=Callable[..., object])
Integers: TypeAlias = Tensor | Sequence[Dim]


@dataclass(frozen=True)
class Operator:
    function: Callable[..., object]
    parameters: frozenset[str]


_VERSIONS: dict[str, dict[int, Operator]] = defaultdict(dict)


def operator(name: str, since: int = 1) -> Callable[[Function], Function]:
    """Register the meaning that `name` has from opset `since` on."""

    def register(function: Function) -> Function:
        _VERSIONS[name][since] = Operator(function, frozenset(inspect.signature(function).parameters))
        return function

    return register


def find(name: str, opset: int) -> Operator | None:
    versions = _VERSIONS.get(name, {})
    return versions.get(max((since for since in versions if since <= max(opset, 1)), default=0))


def dims(values: Integers) -> list[Dim]:
    return values.builder.dims(values) if isinstance(values, Tensor) else list(values)


def ints(values: Integers) -> list[int]:
    return [int(value) for value in dims(values)]


def number(value: Tensor | float) -> float:
    scalar: float = value.builder.value(value).item() if isinstance(value, Tensor) else value
    return scalar
