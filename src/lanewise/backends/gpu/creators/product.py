"""Launches the tiled product that MatMul and convolution share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from lanewise.backends.gpu.creators.reductions import reduce
from lanewise.backends.gpu.kernel import Kernel
from lanewise.backends.gpu.lowering import Lowering
from lanewise.backends.gpu.storage import TEXEL
from lanewise.backends.gpu.view import View
from lanewise.graph.arrays import FLOAT32
from lanewise.graph.primitives import Reduce
from lanewise.graph.sizes import Dim, ceil_div, derive, same, smaller, typical

_THREADS = 128
_SLAB_TEXELS = 4
_GROUPS_TO_FILL_A_GPU = 256
_FEWEST_SLABS = 8
"""Of a workgroup that shares the depth. With fewer, adding up the parts would cost more than it saves."""
_MOST_SLABS = 2048
"""A slab is six iterations of a thread's loops, of which Mesa's software drivers allow 65,535."""


@dataclass(frozen=True)
class Tile:
    """A workgroup's threads form a grid, and each keeps `rows_each` x `texels_each` vectors of sums."""

    column_threads: int
    rows_each: int
    texels_each: int

    @property
    def row_threads(self) -> int:
        return _THREADS // self.column_threads

    @property
    def rows(self) -> int:
        return self.row_threads * self.rows_each

    @property
    def texels(self) -> int:
        return self.column_threads * self.texels_each


@dataclass(frozen=True)
class Product:
    """Which axes of the output count matrices and rows, and which way the operands' memory runs."""

    matrix_axes: Sequence[int]
    row_axes: Sequence[int]
    depth: Dim
    depth_texels: Dim
    left_downwards: bool
    right_downwards: bool


_LARGE = Tile(column_threads=8, rows_each=8, texels_each=2)


def choose_tile(matrices: int, rows: int, texels: int) -> Tile:
    """128 x 64 if there is work for enough of those. Otherwise 64 x 64, or what suits a thin matrix."""
    if matrices * (rows // _LARGE.rows) * (texels // _LARGE.texels) >= _GROUPS_TO_FILL_A_GPU:
        return _LARGE
    column_threads = min(_power_of_two(texels), 16)
    rows_each = _power_of_two(-(-rows * column_threads // _THREADS))
    return Tile(column_threads, min(rows_each, column_threads, 8), 1)


def multiply(lowering: Lowering, k: Kernel, product: Product) -> None:
    """`k` already has `left`, `right` and `depth_at`."""
    output, lanes = k.sink.output, k.sink.lanes
    matrices = k.positions("matrix_position", output.shape, product.matrix_axes)
    rows = k.positions("row_position", output.shape, product.row_axes)
    texels, slabs = ceil_div(output.shape[lanes], TEXEL), ceil_div(product.depth_texels, _SLAB_TEXELS)
    tile = choose_tile(*map(typical, (matrices, rows, texels)))
    down, across = ceil_div(rows, tile.rows), ceil_div(texels, tile.texels)
    slabs_each = derive(_slabs_a_group, slabs, matrices * down * across)
    splits = ceil_div(slabs, slabs_each)
    is_split = smaller(splits - 1, 1)
    partial = View.in_texels((splits * is_split, *output.shape), FLOAT32, lanes + 1)
    one_part = View.in_texels(output.shape, FLOAT32, lanes)
    k.include("product", partial=k.write("partial", replace(one_part, buffer=partial.buffer)))
    k.groups = k.positions("tile_position", (matrices, splits, down, across), range(4))
    k.arguments(groups=k.groups, rows=rows, depth=product.depth, slabs=slabs_each)
    k.arguments(splits=splits, partial_pitch=partial.strides[0])
    k.constants(THREADS=_THREADS, ROW_THREADS=tile.row_threads, COLUMN_THREADS=tile.column_threads)
    k.constants(ROWS=tile.rows, TEXELS=tile.texels, ROWS_EACH=tile.rows_each, TEXELS_EACH=tile.texels_each)
    k.constants(LEFT_LOADS=_loads(tile.rows), RIGHT_LOADS=_loads(tile.texels * TEXEL))
    k.constants(LEFT_DOWNWARDS=product.left_downwards, RIGHT_DOWNWARDS=product.right_downwards)
    k.constants(OUTPUT_DOWNWARDS=output.fastest_axis != lanes)
    lowering.launch(k)
    if not same(is_split, 0):
        total = reduce(partial, Reduce("sum", (0,)), FLOAT32, k.sink.with_leading_axis())
        total.groups *= is_split
        lowering.launch(total)


def _slabs_a_group(slabs: int, tiles: int) -> int:
    splits = max(min(_GROUPS_TO_FILL_A_GPU // max(tiles, 1), slabs // _FEWEST_SLABS), -(-slabs // _MOST_SLABS), 1)
    return -(-slabs // splits)


def _loads(length: int) -> int:
    """How many texels each thread fetches of a slab of this many rows or columns."""
    return -(-length * _SLAB_TEXELS // _THREADS)


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()
