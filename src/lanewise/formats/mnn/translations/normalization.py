"""Scales, normalisation, softmax and reductions."""

from lanewise.errors import UnsupportedError
from lanewise.formats.emitter import Argument
from lanewise.formats.mnn.fields import Layout, choice
from lanewise.formats.mnn.node import Node, Value, translates
from lanewise.graph.arrays import FLOAT32, INT32, Array

_REDUCTIONS = {
    0: "ReduceSum", 1: "ReduceL1", 2: "ReduceSumSquare", 3: "ReduceMean", 4: "ReduceMax", 5: "ReduceMin",
    6: "ReduceProd", 7: "ReduceMax", 8: "ReduceMin",
}  # fmt: skip
"""The last two are `any` and `all`."""
_NO_AXIS = 10000


@translates("Scale", layout=Layout.NCHW, computes=True)
def scale(node: Node, x: str) -> str:
    return _by_channel(node, x, *node.storage.arrays(node.parameters, 3, (1, FLOAT32), (2, FLOAT32)))


@translates("BatchNorm", "InstanceNorm", layout=Layout.NCHW)
def batch_norm(node: Node, x: str, *moments: str) -> str:
    """The mean and the variance are stored, unless they are inputs."""
    factors, mean, variance, shifts = map(node.parameters.reals, range(1, 5))
    emit, epsilon = node.emit, node.parameters.real(7, 0.001)
    if not moments:
        return emit("BatchNormalization", x, factors, shifts, mean, variance, epsilon=epsilon)
    normal = emit("Div", emit("Sub", x, moments[0]), emit("Sqrt", emit("Add", moments[1], epsilon)))
    return _by_channel(node, normal, factors, shifts)


@translates("Moments")
def moments(node: Node, x: str) -> list[str]:
    """MNN takes them over each map, whatever axes are named."""
    mean = node.emit("GlobalAveragePool", x)
    centred = node.emit("Sub", x, mean)
    return [mean, node.emit("GlobalAveragePool", node.emit("Mul", centred, centred))]


@translates("LayerNorm", computes=True)
def layer_norm(node: Node, x: str) -> str:
    axes, epsilon, groups = node.parameters.integers(0), node.parameters.real(1), node.parameters.integer(4, 1)
    factors, shifts = node.storage.arrays(node.parameters, 5, (2, FLOAT32), (3, FLOAT32))
    affine = [node.storage.floats(each) for each in (factors, shifts)] if factors.size and shifts.size else []
    attributes = {"epsilon": epsilon, "centred": not node.parameters.flag(6)}
    if groups > 1:
        grouped = node.emit("Reshape", x, [0, groups, -1])
        normal = node.emit("lanewise.Normalize", grouped, *affine, axes=(2,), **attributes)
        return node.emit("Reshape", normal, node.emit("Shape", x))
    return node.emit("lanewise.Normalize", x, *affine, axes=axes, **attributes)


@translates("GroupNorm", layout=Layout.NCHW)
def group_norm(node: Node, x: str, shift: str = "") -> str:
    factors, shifts = node.storage.arrays(node.parameters, 6, (2, FLOAT32), (3, FLOAT32))
    emit, epsilon, groups = node.emit, node.parameters.real(1), node.parameters.integer(4, 1)
    if shift:
        x = emit("Add", x, emit("Reshape", shift, [0, -1, 1, 1]))
    affine = node.storage.floats(factors), node.storage.floats(shifts)
    result = emit("GroupNormalization", x, *affine, num_groups=groups, epsilon=epsilon)
    return emit("Swish", result) if node.parameters.integer(5) else result


@translates("Normalize", layout=Layout.NCHW)
def unit_length(node: Node, x: str) -> str:
    emit, across_space, epsilon = node.emit, node.parameters.integer(0), node.parameters.real(2)
    length = emit("Sqrt", emit("Add", emit("ReduceSumSquare", x, [1, 2, 3] if across_space else [1]), epsilon))
    return _by_channel(node, emit("Div", x, length), node.parameters.reals(3))


@translates("LRN", layout=Layout.NCHW)
def local_response_norm(node: Node, x: str) -> str:
    emit, within_channel, size = node.emit, node.parameters.integer(0), node.parameters.integer(1)
    alpha, beta, bias = node.parameters.real(2), node.parameters.real(3), node.parameters.real(4, 1.0)
    if not within_channel:
        return emit("LRN", x, size=size, alpha=alpha, beta=beta, bias=bias)
    window = {"kernel_shape": (size, size), "pads": (size // 2,) * 4, "count_include_pad": 1}
    power = emit("AveragePool", emit("Mul", x, x), **window)
    return emit("Mul", x, emit("Pow", emit("Add", emit("Mul", power, alpha), bias), -beta))


@translates("Softmax", computes=True)
def softmax(node: Node, x: str) -> str:
    return node.emit("Softmax", x, axis=node.parameters.integer(0))


@translates("Reduction")
def reduction(node: Node, x: str, axes: Argument = None) -> str:
    op = choice(_REDUCTIONS, node.parameters.byte(0), "the reduction")
    return node.emit(op, x, node.parameters.integers(1) or axes, keepdims=node.parameters.flag(3))


@translates("CumSum")
def running_sum(node: Node, x: str, axis: str) -> str:
    return node.emit("CumSum", x, axis, exclusive=node.parameters.flag(0), reverse=node.parameters.flag(1))


@translates("ArgMax", "ArgMin")
def position_of_extreme(node: Node, x: str) -> Value | str:
    """Of a packed tensor it is Caffe's, which keeps the axis and gives floats."""
    with_values, count, axis = map(node.parameters.integer, range(3))
    if node.inputs[0].layout != Layout.NC4HW4:
        return node.typed(node.cast(node.emit(node.kind, x, axis=axis, keepdims=0), INT32), INT32)
    if with_values or count != 1 or axis in (0, _NO_AXIS):
        raise UnsupportedError("Caffe's form is supported only for one position along a named axis")
    return node.cast(node.emit(node.kind, x, axis=axis), FLOAT32)


def _by_channel(node: Node, x: str, factors: Array, shifts: Array | None = None) -> str:
    for op, values in ("Mul", factors), ("Add", shifts):
        if values is not None and values.size:
            x = node.emit(op, x, node.emit("lanewise.PerChannel", node.storage.floats(values), x))
    return x
