"""Elementwise expressions."""

from lanewise.backends.cpu.creators.support import unless_supported
from lanewise.backends.cpu.kernels.elementwise import elementwise
from lanewise.backends.cpu.kernels.sink import Sink
from lanewise.backends.cpu.lowering import Lowering, creators
from lanewise.graph.graph import Node
from lanewise.graph.primitives import Elementwise
from lanewise.graph.sizes import same


def _decline(node: Node) -> str | None:
    assert isinstance(node.primitive, Elementwise)
    return unless_supported(node.primitive.expression)


@creators.register(Elementwise, _decline)
def create_elementwise(lowering: Lowering, node: Node, primitive: Elementwise) -> None:
    """The result takes the layout of the operand that is broadcast the least."""
    axes = range(node.output.rank)
    computed = [lowering.view(each).expand(node.output.shape) for each in node.inputs if not each.constant]
    model = max(computed, key=lambda view: sum(map(view.moves, axes)))
    full = all(model.moves(axis) or same(model.shape[axis], 1) for axis in axes)
    output = lowering.allocate(node.output, model.order if full else axes)
    operands = (lowering.operand(tensor, output) for tensor in node.inputs)
    lowering.launch(elementwise, Sink((output, *operands), primitive.expression))
