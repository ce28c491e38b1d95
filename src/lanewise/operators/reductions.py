"""Reductions along axes."""

import math
from collections.abc import Callable
from functools import partial

from lanewise.graph.primitives import Reduction, RunningSum, with_axis
from lanewise.graph.tensor import Tensor, concat
from lanewise.operators.registry import Integers, ints, operator


def log_sum_exp(x: Tensor, axes: list[int]) -> Tensor:
    peak = x.reduce("max", axes)
    shift = (abs(peak) < math.inf).where(peak, 0)
    return (x - shift).exp().reduce("sum", axes).log() + shift


_REDUCTIONS: dict[str, Callable[[Tensor, list[int]], Tensor]] = {
    "ReduceSum": lambda x, axes: x.reduce("sum", axes),
    "ReduceMean": lambda x, axes: x.reduce("mean", axes),
    "ReduceProd": lambda x, axes: x.reduce("prod", axes),
    "ReduceMax": lambda x, axes: x.reduce("max", axes),
    "ReduceMin": lambda x, axes: x.reduce("min", axes),
    "ReduceL1": lambda x, axes: abs(x).reduce("sum", axes),
    "ReduceL2": lambda x, axes: (x * x).reduce("sum", axes).sqrt(),
    "ReduceSumSquare": lambda x, axes: (x * x).reduce("sum", axes),
    "ReduceLogSum": lambda x, axes: x.reduce("sum", axes).log(),
    "ReduceLogSumExp": log_sum_exp,
}


def _reduce(
    reduction: Callable[[Tensor, list[int]], Tensor],
    /,
    x: Tensor,
    axes: Integers = (),
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Tensor:
    named = ints(axes) or ([] if noop_with_empty_axes else list(range(x.rank)))
    result = reduction(x, named)
    return result if keepdims else result.squeeze(named)


def _position_of(
    kind: Reduction, /, x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Tensor:
    axis = x.axis(axis)
    if select_last_index:
        result = -x.flip(axis).reduce(kind, [axis]) + (x.shape[axis] - 1)
    else:
        result = x.reduce(kind, [axis])
    return result if keepdims else result.squeeze([axis])


for _name, _reduction in _REDUCTIONS.items():
    operator(_name)(partial(_reduce, _reduction))
operator("ArgMax")(partial(_position_of, "argmax"))
operator("ArgMin")(partial(_position_of, "argmin"))


@operator("CumSum")
def cumulative_sum(x: Tensor, along: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    [axis] = map(x.axis, ints(along))
    if reverse:
        return cumulative_sum(x.flip(axis), along, exclusive=exclusive).flip(axis)
    if exclusive:
        x = concat([x.like(0).expand(*with_axis(x.shape, axis, 1)), x], axis).slice(axis, 0, x.shape[axis])
    return x.apply(RunningSum(axis))
