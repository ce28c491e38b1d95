"""Primitives that only move elements. Most become a view, and the rest a strided copy."""

from lanewise.backends.cpu.lowering import Lowering, creators
from lanewise.backends.cpu.view import Computed, View
from lanewise.graph.graph import Node
from lanewise.graph.primitives import Concat, Expand, Reshape, Slice, Table, Transpose
from lanewise.graph.sizes import Dim, typical


@creators.register(Table)
def create_table(lowering: Lowering, node: Node, table: Table) -> None:
    lowering.views[node.output] = View.dense(Computed(table), table.dtype, node.output.shape)


@creators.register(Transpose)
def create_transpose(lowering: Lowering, node: Node, transpose: Transpose) -> None:
    lowering.views[node.output] = lowering.view(node.inputs[0]).transpose(transpose.order)


@creators.register(Slice)
def create_slice(lowering: Lowering, node: Node, part: Slice) -> None:
    source = lowering.view(node.inputs[0])
    lowering.views[node.output] = source.slice(part.axis, part.start, node.output.shape[part.axis], part.step)


@creators.register(Expand)
def create_expand(lowering: Lowering, node: Node, _: Expand) -> None:
    lowering.views[node.output] = lowering.view(node.inputs[0]).expand(node.output.shape)


@creators.register(Reshape)
def create_reshape(lowering: Lowering, node: Node, _: Reshape) -> None:
    source = lowering.view(node.inputs[0])
    result = source.reshape(node.output.shape)
    if result is None:
        result = lowering.layout.home_for_reshape(source, node.output)
        destination = result.reshape(source.shape)
        assert destination
        lowering.copy(source, destination)
    lowering.views[node.output] = result


@creators.register(Concat)
def create_concat(lowering: Lowering, node: Node, concat: Concat) -> None:
    largest = max(node.inputs, key=lambda part: (not part.constant, typical(part.size)))
    output = lowering.allocate(node.output, lowering.view(largest).order)
    start: Dim = 0
    for part in node.inputs:
        place = output.slice(concat.axis, start, part.shape[concat.axis])
        lowering.copy(lowering.operand(part, place), place)
        start += part.shape[concat.axis]
