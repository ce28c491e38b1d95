"""The primitives that choose positions."""

from lanewise.backends.cpu.creators.support import unless_float32
from lanewise.backends.cpu.kernels.selection import non_zero, suppress, top_k
from lanewise.backends.cpu.lowering import Lowering, creators
from lanewise.graph.graph import Node
from lanewise.graph.primitives import NonZero, Suppress, TopK


@creators.register(TopK)
def create_top_k(lowering: Lowering, node: Node, top: TopK) -> None:
    x = lowering.view(node.inputs[0])
    lowering.launch(top_k, x, lowering.allocate(node.output, x.order), top)


@creators.register(NonZero)
def create_non_zero(lowering: Lowering, node: Node, _: NonZero) -> None:
    lowering.launch(non_zero, lowering.view(node.inputs[0]), lowering.allocate(node.output, [0]))


@creators.register(Suppress, unless_float32)
def create_suppress(lowering: Lowering, node: Node, _: Suppress) -> None:
    boxes, scores, overlap, floor = map(lowering.view, node.inputs)
    lowering.launch(suppress, boxes, scores, overlap, floor, lowering.allocate(node.output, range(3)))
