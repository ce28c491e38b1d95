"""Arithmetic, logic, activations and conversions."""

from functools import partial

import numpy as np
import tflite

from lanewise.errors import ModelError
from lanewise.formats.tflite.node import Node, translates

_DIRECT = {
    "ABS": "Abs", "ADD_N": "Sum", "ATAN2": "lanewise.Atan2", "BITWISE_XOR": "BitwiseXor",
    "CEIL": "Ceil", "COS": "Cos", "ELU": "Elu",
    "EQUAL": "Equal", "EXP": "Exp", "FLOOR": "Floor", "FLOOR_DIV": "lanewise.FloorDivide", "GREATER": "Greater",
    "GREATER_EQUAL": "GreaterOrEqual", "HARD_SWISH": "HardSwish", "LESS": "Less", "LESS_EQUAL": "LessOrEqual",
    "LOG": "Log", "LOGICAL_AND": "And", "LOGICAL_NOT": "Not", "LOGICAL_OR": "Or", "LOGISTIC": "Sigmoid",
    "MAXIMUM": "Max", "MINIMUM": "Min", "NEG": "Neg", "POW": "Pow", "PRELU": "PRelu", "RELU": "Relu",
    "ROUND": "Round", "SELECT": "lanewise.SelectRows", "SELECT_V2": "Where", "SIGN": "Sign", "SIN": "Sin",
    "SQRT": "Sqrt", "TANH": "Tanh", "FLOOR_MOD": "Mod", "QUANTIZE": "Identity", "DEQUANTIZE": "Identity",
    "DENSIFY": "Identity",
}  # fmt: skip
"""The last three have nothing to do, since an input arrives real and dense, and a result is rounded to its type."""

_WITH_ACTIVATION = {
    "ADD": ("Add", tflite.AddOptions),
    "SUB": ("Sub", tflite.SubOptions),
    "MUL": ("Mul", tflite.MulOptions),
    "DIV": ("Div", tflite.DivOptions),
}
_CLIPS = {"RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}


def direct(op: str, node: Node) -> str:
    return node.emit(op, *node.inputs)


def _with_activation(op: str, options: type, node: Node) -> str:
    result = node.ties_broken(direct(op, node), "up") if op in ("Add", "Sub") else direct(op, node)
    return node.activated(result, node.options(options).FusedActivationFunction())


def _clip(low: int, high: int, node: Node) -> str:
    return node.emit("Clip", node[0], min=low, max=high)


for _name, _op in _DIRECT.items():
    translates(_name)(partial(direct, _op))
for _name, (_op, _options) in _WITH_ACTIVATION.items():
    translates(_name)(partial(_with_activation, _op, _options))
for _name, _bounds in _CLIPS.items():
    translates(_name)(partial(_clip, *_bounds))


@translates("CAST", "stored")
def cast(node: Node) -> str:
    x = node.parts(0)[0] if node.declared(0).dtype.kind == "c" else node[0]
    return node.emit("CastLike", x, np.zeros((), node.output().dtype))


@translates("NOT_EQUAL")
def not_equal(node: Node) -> str:
    return node.emit("Not", direct("Equal", node))


@translates("SQUARE")
def square(node: Node) -> str:
    return node.emit("Mul", node[0], node[0])


@translates("SQUARED_DIFFERENCE")
def squared_difference(node: Node) -> str:
    difference = direct("Sub", node)
    return node.emit("Mul", difference, difference)


@translates("RSQRT")
def reciprocal_root(node: Node) -> str:
    return node.emit("Reciprocal", direct("Sqrt", node))


@translates("LEAKY_RELU")
def leaky_relu(node: Node) -> str:
    return node.emit("LeakyRelu", node[0], alpha=node.options(tflite.LeakyReluOptions).Alpha())


@translates("GELU")
def gelu(node: Node) -> str:
    return node.emit(
        "Gelu", node[0], approximate="tanh" if node.options(tflite.GeluOptions).Approximate() else "none"
    )


@translates("RIGHT_SHIFT")
def shift_right(node: Node) -> str:
    most = 8 * node.output().dtype.itemsize - 1
    return node.emit("BitShift", node[0], node.emit("Clip", node[1], min=0, max=most), direction="RIGHT")


@translates("BUCKETIZE")
def bucketize(node: Node) -> str:
    """How many of the boundaries each element has reached."""
    emit, boundaries = node.emit, node.values.file.array(node.options(tflite.BucketizeOptions).BoundariesAsNumpy)
    reached = emit("GreaterOrEqual", emit("Unsqueeze", emit("CastLike", node[0], 0.0), [-1]), boundaries.copy())
    return emit("ReduceSum", emit("CastLike", reached, np.int32(0)), [-1], keepdims=0)


@translates("FAKE_QUANT")
def fake_quantize(node: Node) -> str:
    """Rounds to a grid between two bounds, which are first shifted so that 0 is on it."""
    options, emit = node.options(tflite.FakeQuantOptions), node.emit
    if not 1 <= options.NumBits() <= 16 or not options.Min() < options.Max():
        raise ModelError("expected 1 to 16 bits, and a minimum below the maximum")
    steps = 2 ** options.NumBits() - 1 - options.NarrowRange()
    scale = (options.Max() - options.Min()) / steps
    zero_point = min(max(int(-options.Min() / scale + 0.5), 0), steps)
    nearest = emit("Floor", emit("Add", emit("Div", node[0], scale), 0.5))
    return emit("Mul", emit("Clip", nearest, min=-zero_point, max=steps - zero_point), scale)
