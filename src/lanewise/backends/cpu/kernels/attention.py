"""A product, a softmax along its rows and a second product, a few rows at a time.

The scores are never whole, so their memory grows with the number of keys and not with its square.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from lanewise.backends.cpu.codegen.function import Span
from lanewise.backends.cpu.codegen.kernel import Access, Kernel
from lanewise.backends.cpu.codegen.pointer import Pointer
from lanewise.backends.cpu.codegen.values import Index, minimum
from lanewise.backends.cpu.kernels.lines import Line, peak_of, store_powers
from lanewise.backends.cpu.kernels.product import Part, Product, emit_product
from lanewise.backends.cpu.kernels.sink import Sink, Writer
from lanewise.backends.cpu.kernels.tile import LINE
from lanewise.graph.sizes import Dim, round_up, smaller

_ROWS_PER_ITEM = 48


@dataclass(frozen=True)
class Attention:
    """The two products have the same batch and rows."""

    scores: Product
    weights: Sink
    """That of the softmax."""
    mixing: Product

    @property
    def rows_per_item(self) -> Dim:
        common = math.lcm(self.scores.tile.rows, self.mixing.tile.rows)
        return smaller(round_up(_ROWS_PER_ITEM, common), self.scores.a.extents(self.scores.axes)[1])


def attend(k: Kernel, job: Attention) -> None:
    (batch_axes, row_axes, _), keys = job.scores.axes, job.weights.output.shape[-1]
    batches, height, _ = job.scores.a.extents(job.scores.axes)
    batch_span, rows = k.share((batches, 1), (height, job.rows_per_item))
    if isinstance(height, int):
        tallest = max(job.scores.tile.rows, job.mixing.tile.rows)
        rows = Span(minimum(rows.start, height - tallest), rows.stop, height)
    memory = k.scratch(job.rows_per_item, round_up(keys, 2 * LINE) + LINE)
    scores = Access(memory.at(0 - rows.start), memory.runs)
    of_any_batch = scores.for_any_batch()
    writer = Writer(k, job.weights, [batch_axes, row_axes, [-1]], of_any_batch)

    def lines(batch: Index) -> Iterator[tuple[Line, Pointer]]:
        """Each row, and a spare place after it."""
        for row in k.loop(rows):
            yield Line(k, (batch, row), [k.size(keys)], None), scores.at(row, k.size(round_up(keys, LINE)))

    for batch in k.loop(batch_span):
        emit_product(k, job.scores, Part(batch, rows, job.rows_per_item, output=scores))
        # Each sweep waits on the last. With a loop of its own, its rows overlap instead.
        for line, note in lines(batch):
            note.store(peak_of(line, of_any_batch), 1)
        for line, note in lines(batch):
            note.store(1 / store_powers(line, of_any_batch, note.broadcast(), of_any_batch), 1)
        for line, note in lines(batch):
            scale = note.broadcast()
            for spot in line.spots():
                spot.store(writer, spot.load(of_any_batch) * scale)
        emit_product(k, job.mixing, Part(batch, rows, job.rows_per_item, a=scores))
