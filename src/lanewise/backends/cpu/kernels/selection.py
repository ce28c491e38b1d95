"""Kernels that choose positions: the top k, the flags that are set, and non-maximum suppression."""

from lanewise.backends.cpu.codegen import functions
from lanewise.backends.cpu.codegen.function import Span
from lanewise.backends.cpu.codegen.kernel import Access, Kernel
from lanewise.backends.cpu.codegen.values import Index, Value
from lanewise.backends.cpu.kernels.elementwise import ELEMENTS_PER_ITEM
from lanewise.backends.cpu.kernels.heap import Entry, Heap, sort_key
from lanewise.backends.cpu.view import View
from lanewise.graph.arrays import BOOL, INT64
from lanewise.graph.primitives import TopK
from lanewise.graph.sizes import ceil_div, round_up


def top_k(k: Kernel, x: View, output: View, top: TopK) -> None:
    """The heap holds the best so far, with the worst of them at its root."""
    groups = [[axis for axis in output.order if axis != top.axis], [top.axis]]
    source, destination = k.access(x, groups), k.access(output, groups)
    lines, length = x.extents(groups)
    heap, count = Heap(k, top.count), k.size(top.count)
    [block] = k.share((lines, ceil_div(ELEMENTS_PER_ITEM // 4, length)))

    def entry(line: Index, position: Index) -> Entry:
        key = sort_key(source.at(line, position))
        return Entry(key if top.largest else ~key, -k.index(position))

    for line in k.loop(block):
        for position in k.loop(count):
            heap[position] = entry(line, position)
        heap.arrange(count)
        for position in k.loop(Span(count, k.size(length), k.size(length))):
            candidate = entry(line, position)
            with k.when(heap[0].key < candidate.key):
                heap.replace(0, candidate, count)
        for done in k.loop(count):
            destination.at(line, count - 1 - done).store(-heap.pop(count - done).tie)


def non_zero(k: Kernel, flags: View, output: View) -> None:
    source, destination, length = k.access(flags), k.access(output), k.size(flags.shape[0])
    found = k.variable(0)
    for start, lanes in k.strips(length, k.lanes):
        destination.store([start + 1], k.constant(0, INT64, k.lanes), lanes)
        with k.when(_any(k, source.load([start], lanes), lanes)):
            for position in k.loop(Span(start, start + lanes, length)):
                is_set = source.at(position).scalar()
                destination.at(found.value + 1).store(is_set.select(k.index(position), 0))
                found.set(found.value + is_set.cast(INT64))
    destination.at(0).store(found.value)


def suppress(k: Kernel, boxes: View, scores: View, overlap: View, floor: View, output: View) -> None:
    """Candidates leave a heap, best first, and each is compared with a vector of the kept boxes at a time."""
    corners, source, destination = k.access(boxes), k.access(scores), k.access(output)
    most_overlap, least_score = (k.access(view).at().scalar() for view in (overlap, floor))
    images, classes, length = scores.shape
    heap, most = Heap(k, length), k.size(output.shape[2])
    kept = k.scratch(5, round_up(output.shape[2], k.lanes))

    def passes(score: Value) -> Value:
        return (score > least_score) | least_score.is_nan()

    for image, label in k.nest(k.share((images, 1), (classes, ceil_div(ELEMENTS_PER_ITEM, length)))):
        waiting, count = k.variable(0), k.variable(0)
        for start, lanes in k.strips(k.size(length), k.lanes):
            with k.when(_any(k, passes(source.load((image, label, start), lanes)), lanes)):
                for position in k.loop(Span(start, start + lanes, k.size(length))):
                    score = source.at(image, label, position)
                    with k.when(passes(score.scalar())):
                        heap[waiting.value] = Entry(~sort_key(score), k.index(position))
                        waiting.set(waiting.value + 1)
        heap.arrange(waiting.value)
        for again in k.repeat():
            again.set((waiting.value > 0) & (count.value < most))
            with k.when(again.value):
                best = heap.pop(waiting.value).tie
                waiting.set(waiting.value - 1)
                box = _box([corners.at(image, best, column).scalar() for column in range(4)])
                with k.when(~_overlaps(k, box, kept, count.value, most_overlap)):
                    for row, number in enumerate(box):
                        kept.at(row, count.value).store(number)
                    destination.at(image, label, count.value).store(best)
                    count.set(count.value + 1)
        for place in k.loop(Span(count.value, most, most)):
            destination.at(image, label, place).store(k.index(-1))


def _box(corners: list[Value]) -> list[Value]:
    """Its low corner, its high corner and its area."""
    low = [functions.smaller(corners[axis], corners[axis + 2]) for axis in range(2)]
    high = [functions.larger(corners[axis], corners[axis + 2]) for axis in range(2)]
    return [*low, *high, (high[0] - low[0]) * (high[1] - low[1])]


def _overlaps(k: Kernel, box: list[Value], kept: Access, count: Value, most: Value) -> Value:
    found, start = k.variable(k.constant(False, BOOL)), k.variable(0)
    for again in k.repeat():
        others = [kept.at(row, start.value).load() for row in range(5)]
        height, width = (
            (others[axis + 2].at_most(box[axis + 2]) - others[axis].at_least(box[axis])).at_least(0)
            for axis in range(2)
        )
        shared = height * width
        close = shared / (others[4] + box[4] - shared) > most
        found.set(_any(k, close, (count - start.value).at_most(k.lanes)))
        start.set(start.value + k.lanes)
        again.set(~found.value & (start.value < count))
    return found.value


def _any(k: Kernel, flags: Value, lanes: Index) -> Value:
    return k.intrinsic("vector.reduce.or", [flags & k.first_lanes(lanes)], BOOL, 1)
