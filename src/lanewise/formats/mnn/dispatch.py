"""Calls a translation with the layout and the floats that it wants, and puts its results back."""

from dataclasses import replace

import numpy as np

from lanewise.formats.emitter import Emitter
from lanewise.formats.mnn.grids import Grid
from lanewise.formats.mnn.node import Node, Translation, Value
from lanewise.graph.arrays import FLOAT32


def results_of(translation: Translation, node: Node) -> list[Value]:
    """MNN computes in int8 where the input is int8, and where the result and every input have a grid."""
    if not translation.computes:
        return _in_own_layout(translation, node)
    first, grid = node.inputs[0], node.output_grids[0]
    if first.dtype != np.int8 and not (grid and all(each.grid and each.dtype == FLOAT32 for each in node.inputs)):
        return _in_own_layout(translation, node)
    emit, grid = node.emit, grid or first.grid or Grid()
    [result] = _in_own_layout(translation, replace(node, inputs=[_on_grid(emit, each) for each in node.inputs]))
    if result.dtype != FLOAT32:
        return [result]
    if first.dtype == np.int8:
        return [Value(grid.quantize(emit, result.name), first.dtype, result.layout, grid)]
    return [_on_grid(emit, replace(result, grid=grid))]


def _on_grid(emit: Emitter, value: Value) -> Value:
    """The floats that an int8 operator sees in `value`."""
    if value.dtype == np.int8:
        return Value((value.grid or Grid()).dequantize(emit, value.name), FLOAT32, value.layout)
    if not value.grid or value.rounded:
        return value
    return replace(value, name=value.grid.dequantize(emit, value.grid.quantize(emit, value.name)), rounded=True)


def _in_own_layout(translation: Translation, node: Node) -> list[Value]:
    if translation.layout is None:
        return _called(translation, node)
    first, *others = node.inputs
    results = _called(translation, replace(node, inputs=[node.laid_out(first, translation.layout), *others]))
    return [node.laid_out(result, first.layout) for result in results]


def _called(translation: Translation, node: Node) -> list[Value]:
    def described(result: str | Value) -> Value:
        if isinstance(result, Value):
            return result
        first = node.inputs[0]
        return Value(result, first.dtype, first.layout, first.grid if first.dtype == np.int8 else None)

    results = translation.function(node, *(each.name for each in node.inputs))
    return list(map(described, [results] if isinstance(results, str | Value) else results))
