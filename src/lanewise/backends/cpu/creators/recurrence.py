"""Recurrent layers."""

from lanewise.backends.cpu.creators.matmul import pack_at_run_time
from lanewise.backends.cpu.creators.support import unless_float32
from lanewise.backends.cpu.kernels.recurrence import Recurrence, recur
from lanewise.backends.cpu.kernels.tile import choose_tile, pack_panels
from lanewise.backends.cpu.lowering import Lowering, creators
from lanewise.graph.graph import Node
from lanewise.graph.primitives import Recur

_MOST_ROWS = 4


@creators.register(Recur, unless_float32)
def create_recur(lowering: Lowering, node: Node, primitive: Recur) -> None:
    initial, *others = node.inputs
    _, batch, hidden = initial.shape
    rows = batch if isinstance(batch, int) else _MOST_ROWS
    tile = choose_tile(lowering.target, rows, int(others[0].shape[1]), _MOST_ROWS)
    matrices = [
        lowering.packed(matrix, ("panels", tile.width), lambda array: pack_panels(array, tile.width))
        if matrix.constant
        else pack_at_run_time(lowering, lowering.view(matrix), 0, tile.width)
        for matrix in others[: len(primitive.phases)]
    ]
    terms = [lowering.view(term).expand((primitive.steps, batch, hidden)) for term in others[len(matrices) :]]
    output = lowering.allocate(node.output, range(3))
    lowering.launch(recur, Recurrence(primitive, lowering.view(initial), matrices, terms, output, tile))
