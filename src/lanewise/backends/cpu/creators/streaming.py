"""Whether a convolution goes line by line, and whether a sliding window takes its lines as they come."""

from lanewise.backends.cpu.kernels.product import Product
from lanewise.backends.cpu.kernels.sliding import Sliding, slide
from lanewise.backends.cpu.kernels.stream import stream
from lanewise.backends.cpu.lowering import Launch, Lowering
from lanewise.backends.cpu.view import View
from lanewise.graph.graph import Node
from lanewise.graph.primitives import Conv, Pool
from lanewise.graph.sizes import same, typical

_FEW_WEIGHTS = 2**14
"""So many stay in cache from one line to the next."""
_QUICK_PIXEL = 64
"""Beside so few multiply-adds, the divisions show."""
_LONG_LINE = 24
_MOST_LINES = 8
"""In the ring."""


def goes_by_line(lowering: Lowering, node: Node, a: View) -> bool:
    """Whether each line of a direct convolution, whose left operand is `a`, is a product of its own.

    That suits a window that follows. It also spares a tile the divisions that find each of its pixels.
    """
    weights = typical(node.inputs[1].size)
    if weights > _FEW_WEIGHTS or typical(node.output.shape[-1]) < _LONG_LINE:
        return False
    divides = len(a.runs(range(1, node.output.rank))) > 1
    return (divides and weights <= _QUICK_PIXEL * lowering.target.lanes) or _feeds_a_window(lowering, node)


def launch_sliding(lowering: Lowering, node: Node, job: Sliding) -> None:
    """With the product before it in one kernel, where that keeps a large picture out of memory."""
    match lowering.launches[-1:]:
        case [Launch((source,), arguments=(Product() as product,))] if _may_stream(
            lowering, source, node, product, job
        ):
            lowering.launches[-1] = Launch((source, node), stream, (product, job))
        case _:
            lowering.launch(slide, job)


def _feeds_a_window(lowering: Lowering, node: Node) -> bool:
    reader = lowering.stage.only_consumer(node.output)
    window = reader and reader.primitive
    return isinstance(window, Pool) or (isinstance(window, Conv) and window.groups > 1)


def _may_stream(lowering: Lowering, source: Node, node: Node, product: Product, job: Sliding) -> bool:
    down, picture = job.windows[0], source.output
    if lowering.stage.only_consumer(picture) is not node or node.reads.count(picture) > 1:
        return False
    if picture is not node.inputs[0] or job.x.buffer is not product.sink.output.buffer:
        return False
    by_line = len(product.axes[0]) == 3 and same(product.a.shape[0], 1)
    repeated = (down.span - down.stride) * (lowering.threads - 1)
    is_worth_it = job.x.is_far and 4 * repeated <= typical(job.x.shape[0] * job.x.shape[1])
    return by_line and down.span <= _MOST_LINES and is_worth_it
