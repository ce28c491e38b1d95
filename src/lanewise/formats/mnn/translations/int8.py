"""The operators of models whose tensors are int8 by type. Each runs as dequantise, float operator, quantise."""

from dataclasses import replace

import numpy as np

from lanewise.errors import UnsupportedError
from lanewise.formats.mnn.fields import DataType, Fields, Layout
from lanewise.formats.mnn.grids import Grid
from lanewise.formats.mnn.node import Node, Value, translates
from lanewise.formats.mnn.translations.convolution import CommonField, filters, window_attributes
from lanewise.formats.mnn.weights import INT8, CodingField, ConvolutionField, Int8Field, Weights, weights_and_bias
from lanewise.graph.arrays import FLOAT32, Array


@translates("FloatToInt8", layout=Layout.NCHW)
def quantize(node: Node, x: str) -> Value:
    grid = _grid(node.parameters, inverse=True) if node.parameters else node.inputs[0].grid or Grid()
    return node.typed(grid.quantize(node.emit, x), INT8)


@translates("Int8ToFloat", layout=Layout.NCHW)
def dequantize(node: Node, x: str) -> Value:
    grid = _grid(node.parameters) if node.parameters else node.inputs[0].grid or Grid()
    return node.typed(grid.dequantize(node.emit, x), FLOAT32)


@translates("EltwiseInt8")
def add(node: Node, a: str, b: str) -> str:
    """It is a sum whatever its type says."""
    first, second, result = map(node.parameters.table, (1, 2, 3))
    total = node.emit("Add", _grid(first).dequantize(node.emit, a), _grid(second).dequantize(node.emit, b))
    return replace(_grid(result, inverse=True), lowest=-127).quantize(node.emit, total)


@translates("ConvInt8", "DepthwiseConvInt8", layout=Layout.NCHW)
def convolution(node: Node, x: str) -> Value:
    common, int8 = node.parameters.table(ConvolutionField.COMMON), node.parameters.table(ConvolutionField.INT8)
    coding, emit = node.parameters.table(ConvolutionField.CODING), node.emit
    limits = int8.byte(Int8Field.LOWEST, -128), int8.byte(Int8Field.HIGHEST, 127)
    source = Grid(coding.real(CodingField.INPUT_SCALE) or 1.0, int8.byte(Int8Field.ZERO_POINT))
    target = Grid(coding.real(CodingField.OUTPUT_SCALE) or 1.0, int8.byte(Int8Field.OUTPUT_ZERO_POINT), *limits)
    if Int8Field.BIAS in int8 and Int8Field.SCALE in int8:
        weights, bias = _integer_weights_and_bias(int8, source, target)
    else:
        weights, bias = weights_and_bias(node.parameters, node.storage)
        if node.inputs[0].grid and node.output_grids[0]:
            source, target = node.inputs[0].grid, node.output_grids[0]
    if node.inputs[0].dtype != INT8:
        if not node.inputs[0].grid:
            raise UnsupportedError("an input of floats with no scale is not supported")
        x = source.quantize(emit, x)
    operands = source.dequantize(emit, x), filters(node, weights), node.storage.floats(bias)
    result = node.on_picture("Conv", *operands, **window_attributes(node))
    # The highest integer, and not 6, is the ceiling of an int8 ReLU6.
    if common.flag(CommonField.RELU) or common.flag(CommonField.RELU6):
        result = emit("Relu", result)
    if int8.integer(Int8Field.OUTPUT_TYPE) == DataType.FLOAT:
        return node.typed(result, FLOAT32)
    if node.inputs[0].dtype == INT8:
        return node.typed(target.quantize(emit, result), INT8)
    return replace(node.typed(target.dequantize(emit, target.quantize(emit, result)), FLOAT32), rounded=True)


def _integer_weights_and_bias(int8: Fields, source: Grid, target: Grid) -> tuple[Weights, Array]:
    """The stored bias is added to the sum of the raw integers, so it has both zero points in it."""
    integers, scales = int8.array(Int8Field.WEIGHT, INT8), int8.reals(Int8Field.SCALE)
    sums = integers.reshape(scales.size, -1).sum(axis=1)
    bias = (int8.array(Int8Field.BIAS, np.int32) + sums * source.zero_point) * scales * source.scale
    return Weights.of(integers, scales), bias - target.zero_point * target.scale


def _grid(parameters: Fields, inverse: bool = False) -> Grid:
    """An operator that makes integers stores the inverse of their scale."""
    scales = parameters.reals(Int8Field.TENSOR_SCALE)
    zero_points = parameters.reals(Int8Field.FLOAT_ZERO_POINTS)
    return Grid(
        1 / scales if inverse else scales,
        zero_points if zero_points.size else parameters.byte(Int8Field.ZERO_POINT),
        parameters.byte(Int8Field.LOWEST, -128),
        parameters.byte(Int8Field.HIGHEST, 127),
    )
