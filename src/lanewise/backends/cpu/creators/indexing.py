"""Gather, scatter and resample."""

from lanewise.backends.cpu.creators.support import unless_float32
from lanewise.backends.cpu.kernels.gather import gather, resample
from lanewise.backends.cpu.kernels.scatter import scatter
from lanewise.backends.cpu.lowering import Lowering, creators
from lanewise.graph.graph import Node
from lanewise.graph.primitives import Gather, Resample, Scatter


@creators.register(Gather)
def create_gather(lowering: Lowering, node: Node, primitive: Gather) -> None:
    x, indices = map(lowering.view, node.inputs)
    at, count = primitive.axis, len(indices.shape)
    order: list[int] = []
    for axis in x.order:
        order += range(at, at + count) if axis == at else [axis if axis < at else axis + count - 1]
    lowering.launch(gather, x, at, indices, lowering.allocate(node.output, order))


@creators.register(Scatter)
def create_scatter(lowering: Lowering, node: Node, primitive: Scatter) -> None:
    x, indices, updates = map(lowering.view, node.inputs)
    output = lowering.allocate(node.output, range(node.output.rank))
    lowering.copy(x, output)
    lowering.launch(scatter, output, indices, updates, primitive)


@creators.register(Resample, unless_float32)
def create_resample(lowering: Lowering, node: Node, primitive: Resample) -> None:
    x, *tables = map(lowering.view, node.inputs)
    positions, weights = (lowering.contiguous(table, (0, 1)) for table in tables)
    lowering.launch(resample, x, primitive.axis, positions, weights, lowering.sink(node, x.order))
