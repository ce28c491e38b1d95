"""Whether a convolution goes line by line, and whether a sliding window takes its lines as they come."""

from lanewise.backends.cpu.kernels.product import Product
from lanewise.backends.cpu.kernels.sliding import Sliding, slide
from lanewise.backends.cpu.kernels.stream import stream
from lanewise.backends.cpu.lowering import Lowering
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
    feeder = lowering.feeder(node)
    if feeder and isinstance(product := feeder.arguments[0], Product) and _may_stream(lowering, product, job):
        lowering.launch_instead([feeder], stream, product, job)
    else:
        lowering.launch(slide, job)


def _feeds_a_window(lowering: Lowering, node: Node) -> bool:
    reader = lowering.stage.only_consumer(node.output)
    window = reader and reader.primitive
    return isinstance(window, Pool) or (isinstance(window, Conv) and window.groups > 1)


def _may_stream(lowering: Lowering, product: Product, job: Sliding) -> bool:
    down, (batch_axes, *_) = job.windows[0], product.axes
    by_line = len(batch_axes) == 3 and same(product.a.shape[0], 1)
    if not by_line or job.x.buffer is not product.sink.output.buffer or down.span > _MOST_LINES:
        return False
    repeated = (down.span - down.stride) * (lowering.threads - 1)
    return job.x.is_far and 4 * repeated <= typical(job.x.shape[0] * job.x.shape[1])
