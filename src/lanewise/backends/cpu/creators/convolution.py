"""Convolution: as a sliding window, by Winograd's method where that costs less, or else as a direct product."""

import math
from dataclasses import dataclass

from lanewise.backends.cpu.creators.matmul import pack_at_run_time, tile_for
from lanewise.backends.cpu.creators.support import unless_float32
from lanewise.backends.cpu.kernels.product import Product, multiply
from lanewise.backends.cpu.kernels.sliding import Sliding, slide
from lanewise.backends.cpu.kernels.tile import Tile, choose_tile, pack_panels
from lanewise.backends.cpu.kernels.winograd import TRANSFORMS, Transform, Winograd, winograd
from lanewise.backends.cpu.lowering import CHANNELS_LAST, Lowering, creators
from lanewise.backends.cpu.view import View
from lanewise.graph.arrays import Array
from lanewise.graph.graph import Node
from lanewise.graph.primitives import Conv, Window
from lanewise.graph.sizes import Dim, ceil_div, product, round_up, same, smaller, typical

_FEW_CHANNELS = 4
"""A picture with so few channels is read in the layout that it arrives in."""
_WEIGHTS_PER_CYCLE = 1.0
"""The floats that a core can draw from main memory."""
_CYCLES_PER_POINT = 4
"""To transform one vector at one point of a Winograd patch."""


@creators.register(Conv, unless_float32)
def create_conv(lowering: Lowering, node: Node, conv: Conv) -> None:
    weights = node.inputs[1]
    if weights.constant and len(conv.windows) == 2:
        outputs, channels = map(int, weights.shape[:2])
        narrow = channels == 1 or (outputs == channels * conv.groups and lowering.target.lanes % channels == 0)
        if conv.groups > 1 and narrow:
            return _sliding(lowering, node, conv)
        plain = all((each.size, each.stride, each.dilation) == (3, 1, 1) for each in conv.windows)
        if plain and conv.groups == 1 and not conv.exact and (choice := _choose_winograd(lowering, node)):
            return _winograd(lowering, node, conv, choice)
    return _direct(lowering, node, conv)


def _direct(lowering: Lowering, node: Node, conv: Conv) -> None:
    weights, groups, rank = node.inputs[1], conv.groups, node.output.rank
    outputs, channels = weights.shape[0] // groups, weights.shape[1]
    spatial = range(2, rank)
    x = _padded(lowering, lowering.view(node.inputs[0]), conv.windows)
    steps = [x.strides[axis] * window.stride for axis, window in zip(spatial, conv.windows, strict=True)]
    taps = [x.strides[axis] * window.dilation for axis, window in zip(spatial, conv.windows, strict=True)]
    shape = (groups, x.shape[0], *node.output.shape[2:], *weights.shape[2:], channels)
    a = View(
        x.buffer, x.dtype, shape, (x.strides[1] * channels, x.strides[0], *steps, *taps, x.strides[1]), x.offset
    )
    tile = tile_for(lowering, a, range(1, rank), outputs)
    depth_order = (0, *range(3, rank + 1), 2, 1)

    def pack(array: Array) -> Array:
        by_group = array.reshape(groups, -1, *array.shape[1:]).transpose(depth_order)
        return pack_panels(by_group.reshape(groups, -1, by_group.shape[-1]), tile.width)

    if weights.constant:
        b = lowering.packed(weights, ("direct", groups, tile.width), pack)
    else:
        source = lowering.view(weights).split(0, groups, outputs).transpose(depth_order)
        b = pack_at_run_time(lowering, source, 1, tile.width)
    sink = lowering.sink(node, (0, *spatial, 1))
    sink = sink.map(lambda view: view.split(1, groups, outputs).transpose([1, 0, *range(3, rank + 1), 2]))
    lowering.launch(multiply, Product(a, b, sink, tile))


def _padded(lowering: Lowering, x: View, windows: tuple[Window, ...]) -> View:
    """`x` with a border of zeros, so that every window of the product is the same."""
    order = (0, *range(2, len(x.shape)), 1)
    thin = isinstance(x.shape[1], int) and x.shape[1] <= _FEW_CHANNELS
    if all(same(window.before + window.after, 0) for window in windows):
        return x if thin else lowering.contiguous(x, order)
    lengths = (length + each.before + each.after for length, each in zip(x.shape[2:], windows, strict=True))
    padded = inside = lowering.layout.temporary((*x.shape[:2], *lengths), x.dtype, x.order if thin else order)
    for axis, window in enumerate(windows, 2):
        for start, count in (0, window.before), (window.before + x.shape[axis], window.after):
            if count > 0:
                border = inside.slice(axis, start, count)
                lowering.copy(lowering.zeros(1).expand(border.shape), border)
        inside = inside.slice(axis, window.before, x.shape[axis])
    lowering.copy(x, inside)
    return padded


def _sliding(lowering: Lowering, node: Node, conv: Conv) -> None:
    """Depthwise, or in groups that fit in a vector. An input that feeds several outputs is repeated first."""
    x, weights, lanes = lowering.view(node.inputs[0]), node.inputs[1], lowering.target.lanes
    outputs, group = map(int, weights.shape[:2])
    if (multiplier := outputs // (conv.groups * group)) > 1:
        repeated = x.with_axes(1, (conv.groups, multiplier), (x.strides[1], 0))
        x = lowering.layout.temporary((x.shape[0], weights.shape[0], *x.shape[2:]), x.dtype, CHANNELS_LAST)
        lowering.copy(repeated, x.split(1, conv.groups, multiplier))

    def pack(array: Array) -> Array:
        taps = array.transpose(2, 1, 3, 0)
        return pack_panels(taps.reshape(-1, outputs), lanes).reshape(-1, *taps.shape[:3], lanes)

    x = lowering.contiguous(x, CHANNELS_LAST).transpose(CHANNELS_LAST)
    sink = lowering.sink(node, CHANNELS_LAST).map(lambda view: view.transpose(CHANNELS_LAST))
    lowering.launch(slide, Sliding(x, sink, conv.windows, "sum", lowering.packed(weights, "sliding", pack), group))


@dataclass(frozen=True)
class _Choice:
    cycles: float
    transform: Transform
    tile: Tile
    patches_per_item: Dim


def _choose_winograd(lowering: Lowering, node: Node) -> _Choice | None:
    """The cheapest transform, if it beats the direct product. Its larger weights count against it."""
    target, (outputs, channels) = lowering.target, map(int, node.inputs[1].shape[:2])
    picture = (node.output.shape[0], *node.output.shape[2:])

    def product_cycles(tile: Tile, rows: int, matrices: int) -> float:
        arithmetic, traffic = tile.cycles(rows, outputs), outputs / _WEIGHTS_PER_CYCLE
        return matrices * channels * (max(arithmetic, traffic) + min(arithmetic, traffic) / 4)

    def consider(transform: Transform) -> _Choice:
        patches, points = product(transform.patches(picture)), transform.points**2
        most = 24 if channels * outputs <= 2**14 else 64
        blocks = ceil_div(patches, most)
        blocks = smaller(round_up(blocks, lowering.threads), 2 * blocks - 1)
        tile = choose_tile(target, math.ceil(typical(patches) / math.ceil(typical(patches) / most)), outputs)
        vectors = math.ceil(channels / target.lanes) + math.ceil(outputs / target.lanes)
        cycles = (
            product_cycles(tile, typical(patches), points) + typical(patches) * points * vectors * _CYCLES_PER_POINT
        )
        return _Choice(cycles, transform, tile, round_up(ceil_div(patches, blocks), tile.rows))

    pixels = typical(product(picture))
    best = min(map(consider, TRANSFORMS), key=lambda choice: choice.cycles)
    return best if best.cycles < product_cycles(choose_tile(target, pixels, outputs), pixels, 9) else None


def _winograd(lowering: Lowering, node: Node, conv: Conv, choice: _Choice) -> None:
    transform, tile = choice.transform, choice.tile
    x = lowering.contiguous(lowering.view(node.inputs[0]), CHANNELS_LAST).transpose(CHANNELS_LAST)
    form = transform, tile.width
    weights = lowering.packed(node.inputs[1], form, lambda array: pack_panels(transform.weights(array), tile.width))
    sink = lowering.sink(node, CHANNELS_LAST).map(lambda view: view.transpose(CHANNELS_LAST))
    zeros = lowering.zeros(int(weights.shape[2]))
    lowering.launch(
        winograd, Winograd(x, weights, zeros, sink, conv.windows, transform, tile, choice.patches_per_item)
    )
