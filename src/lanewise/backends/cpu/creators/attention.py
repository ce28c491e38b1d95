"""Whether a matrix product ends an attention, and can run as one kernel with the two steps before it."""

from lanewise.backends.cpu.kernels.attention import Attention, attend
from lanewise.backends.cpu.kernels.lines import softmax
from lanewise.backends.cpu.kernels.product import Product, multiply
from lanewise.backends.cpu.kernels.sink import Sink
from lanewise.backends.cpu.lowering import Launch, Lowering
from lanewise.graph.graph import Node
from lanewise.graph.primitives import MatMul
from lanewise.graph.sizes import ceil_div, same_shape, typical


def launch_product(lowering: Lowering, node: Node, mixing: Product) -> None:
    second = lowering.feeder(node)
    first = second and lowering.feeder(second.nodes[0])
    if first and second and (job := _as_attention(lowering, first, second, mixing)):
        lowering.launch_instead([first, second], attend, job)
    else:
        lowering.launch(multiply, mixing)


def _as_attention(lowering: Lowering, first: Launch, second: Launch, mixing: Product) -> Attention | None:
    if (first.write, second.write) != (multiply, softmax) or not isinstance(first.nodes[0].primitive, MatMul):
        return None
    [scores], (x, axis, weights) = first.arguments, second.arguments
    assert isinstance(scores, Product) and isinstance(weights, Sink)
    if axis != len(weights.output.shape) - 1 or x is not scores.sink.output:
        return None
    if mixing.axes != scores.axes or not same_shape(mixing.a.shape, weights.output.shape):
        return None
    if not mixing.a.coincides(weights.output) or not mixing.a.is_contiguous(-1):
        return None
    job, (batches, rows, _) = Attention(scores, weights, mixing), scores.a.extents(scores.axes)
    return job if typical(batches * ceil_div(rows, job.rows_per_item)) >= lowering.threads else None
