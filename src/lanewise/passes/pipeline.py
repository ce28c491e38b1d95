"""The order of the passes."""

from lanewise.graph.graph import Graph
from lanewise.passes.extend_concats import extend_concats
from lanewise.passes.fold_affine import fold_affine
from lanewise.passes.fold_pads import fold_pads
from lanewise.passes.fuse_elementwise import fuse_elementwise
from lanewise.passes.recover_groups import recover_groups
from lanewise.passes.recover_normalize import recover_normalize
from lanewise.passes.recover_rows import recover_rows
from lanewise.passes.sink_transposes import sink_transposes
from lanewise.passes.widen_halves import widen_halves


def optimize(graph: Graph) -> Graph:
    for rewrite in (
        widen_halves,
        recover_normalize,
        sink_transposes,
        recover_groups,
        recover_rows,
        fold_pads,
        fold_affine,
        extend_concats,
        fuse_elementwise,
    ):
        graph = rewrite(graph)
    return graph
