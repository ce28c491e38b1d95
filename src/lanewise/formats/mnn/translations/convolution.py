"""Convolutions, and the other operators with a matrix of weights."""

from enum import IntEnum
from typing import Any

from lanewise.errors import ModelError
from lanewise.formats.emitter import Argument
from lanewise.formats.mnn.fields import Fields, Layout, choice
from lanewise.formats.mnn.node import Node, translates
from lanewise.formats.mnn.weights import ConvolutionField, Weights, weights_and_bias
from lanewise.graph.arrays import FLOAT32, Array
from lanewise.graph.constant import Constant

_WIDEST = 2**13


class CommonField(IntEnum):
    """Of `Convolution2DCommon`. Each of the first four is across, and the field after it is down."""

    PAD = 0
    KERNEL = 2
    STRIDE = 4
    DILATION = 6
    PAD_MODE = 8
    GROUP = 9
    OUTPUTS = 10
    RELU = 12
    RELU6 = 13
    PADS = 14
    OUTPUT_PADS = 15
    HAS_OUTPUT_SHAPE = 16


@translates("Convolution", "ConvolutionDepthwise", layout=Layout.NCHW, computes=True)
def convolution(node: Node, x: str, weights: Argument = None, bias: Argument = None) -> str:
    common = node.parameters.table(ConvolutionField.COMMON)
    if not weights:
        stored, biases = weights_and_bias(node.parameters, node.storage)
        weights, bias = filters(node, stored), _bias(node, biases)
    result = node.on_picture("Conv", x, weights, bias, **window_attributes(node))
    return _activated(node, result, common.flag(CommonField.RELU), common.flag(CommonField.RELU6))


@translates("Deconvolution", "DeconvolutionDepthwise", layout=Layout.NCHW, computes=True)
def deconvolution(node: Node, x: str, *inputs: str) -> str:
    """Its other inputs are the weights and the bias unless it stores them, then any output shape, as NHWC."""
    common, attributes = node.parameters.table(ConvolutionField.COMMON), window_attributes(node)
    operands: list[Argument] = list(inputs)
    shape = operands.pop() if common.flag(CommonField.HAS_OUTPUT_SHAPE) else None
    if not operands:
        stored, biases = weights_and_bias(node.parameters, node.storage)
        outputs = common.integer(CommonField.OUTPUTS) // attributes["group"]
        weights = stored.constant(node.storage, -1, outputs, *_kernel(node))
        operands = [weights, _bias(node, biases)]
    if shape:
        steps = {name: attributes[name] for name in ("strides", "dilations")}
        result = node.emit("lanewise.ConvTransposeTo", x, operands[0], shape, *operands[1:], **steps)
    else:
        extra = common.integers(CommonField.OUTPUT_PADS)
        result = node.on_picture("ConvTranspose", x, *operands, output_padding=extra, **attributes)
    return _activated(node, result, common.flag(CommonField.RELU), common.flag(CommonField.RELU6))


@translates("Convolution3D", "ConvTranspose3D", layout=Layout.NCHW)
def convolution_3d(node: Node, x: str) -> str:
    common = node.parameters.table(0)
    dilations, strides, kernel, pads = (plausible(common.integers(field)) for field in range(4))
    outputs, group = common.integer(6), common.integer(9, 1)
    values, biases = node.storage.arrays(node.parameters, 3, (1, FLOAT32), (2, FLOAT32))
    attributes: dict[str, Any] = {"dilations": dilations, "strides": strides, "group": group}
    attributes |= {"auto_pad": auto_pad_of(common.byte(4)), "pads": (pads * 2)[:6]}
    op, shape = "Conv", (outputs, -1, *kernel)
    if node.kind == "ConvTranspose3D":
        op, shape = "ConvTranspose", (-1, outputs // group, *kernel)
        attributes["output_padding"] = common.integers(10)
    weights = Weights.of(values).constant(node.storage, *shape)
    result = node.emit(op, x, weights, _bias(node, biases), **attributes)
    return _activated(node, result, common.flag(7), common.flag(8))


@translates("Im2Col", layout=Layout.NCHW)
def unfold(node: Node, x: str) -> str:
    return node.emit("lanewise.Unfold", x, kernel_shape=_kernel(node), **_steps(node))


@translates("Col2Im")
def fold(node: Node, x: str, sizes: str) -> str:
    return node.emit("Col2Im", x, sizes, _kernel(node), **_steps(node))


@translates("InnerProduct")
def inner_product(node: Node, x: str) -> str:
    outputs, values, biases = (
        node.parameters.integer(0),
        node.parameters.array(3, FLOAT32),
        node.parameters.reals(4),
    )
    weights = Weights.of(values).constant(node.storage, outputs, -1)
    return node.emit("Gemm", node.emit("Flatten", x), weights, _bias(node, biases), transB=1)


@translates("MatMul", "BatchMatMul")
def matmul(node: Node, a: str, b: str, bias: Argument = None) -> str:
    first = 1 if node.kind == "MatMul" else 0
    transposes = {"transpose_a": node.parameters.flag(first), "transpose_b": node.parameters.flag(first + 1)}
    return node.emit("lanewise.MatMul", a, b, bias and node.emit("Reshape", bias, [-1]), **transposes)


def filters(node: Node, weights: Weights) -> Constant:
    """Files disagree on whether their count of inputs is that of one group, so it follows from the weights."""
    outputs = node.parameters.table(ConvolutionField.COMMON).integer(CommonField.OUTPUTS)
    return weights.constant(node.storage, outputs, -1, *_kernel(node))


def window_attributes(node: Node) -> dict[str, Any]:
    common = node.parameters.table(ConvolutionField.COMMON)
    group = common.integer(CommonField.OUTPUTS if "Depthwise" in node.kind else CommonField.GROUP) or 1
    return {"auto_pad": auto_pad_of(common.byte(CommonField.PAD_MODE)), "group": group, **_steps(node)}


def auto_pad_of(pad_mode: int) -> str:
    return choice({0: "NOTSET", 1: "VALID", 2: "SAME_UPPER"}, pad_mode, "pad mode")


def plausible(sizes: tuple[int, ...]) -> tuple[int, ...]:
    """The sizes, steps or pads of a window, which a damaged file could make large enough to exhaust the memory."""
    if max(sizes, default=0) > _WIDEST:
        raise ModelError(f"a window with {list(sizes[:6])} is over the limit of {_WIDEST}")
    return sizes


def _kernel(node: Node) -> tuple[int, ...]:
    return _down_and_across(node.parameters.table(ConvolutionField.COMMON), CommonField.KERNEL, 1)


def _steps(node: Node) -> dict[str, Any]:
    common = node.parameters.table(ConvolutionField.COMMON)
    return {
        "pads": plausible(common.integers(CommonField.PADS) or _down_and_across(common, CommonField.PAD, 0) * 2),
        "strides": _down_and_across(common, CommonField.STRIDE, 1),
        "dilations": _down_and_across(common, CommonField.DILATION, 1),
    }


def _down_and_across(common: Fields, field: int, default: int) -> tuple[int, ...]:
    return plausible((common.integer(field + 1, default), common.integer(field, default)))


def _bias(node: Node, bias: Array) -> Constant | None:
    return node.storage.floats(bias) if bias.size else None


def _activated(node: Node, x: str, relu: bool, relu6: bool) -> str:
    if relu6:
        return node.emit("Clip", x, 0.0, 6.0)
    return node.emit("Relu", x) if relu else x
