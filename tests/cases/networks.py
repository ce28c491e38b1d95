"""Whole random networks, in which layouts, fusion and the arena all meet."""

from cases.drawing import case


def _convolve(draw, net, x, channels, _):
    outputs, size = draw.one(channels, 4, 6, 24, 33), draw.one(1, 1, 3)
    groups = draw.one(1, channels) if outputs == channels else 1
    weights = net.normal(outputs, channels // groups, size, size) / (size * (channels // groups) ** 0.5)
    return net.Conv(x, weights, net.normal(outputs), group=groups, pads=[size // 2] * 4), outputs


def _combine(draw, net, x, channels, earlier):
    other = draw.one(*(name for name, count in earlier if count in (1, channels)))
    return net.node(draw.one("Add", "Max", "Sub"), *draw.some([x, other], 2)), channels


def _join(draw, net, x, channels, earlier):
    parts = [(x, channels), *(draw.one(*earlier) for _ in range(draw.integer(1, 2)))]
    return net.Concat(*(name for name, _ in parts), axis=1), sum(count for _, count in parts)


def _take(draw, net, x, channels, _):
    start, step = draw.integer(0, channels - 1), draw.one(1, 1, 2)
    return net.Slice(x, [start], [channels], [1], [step]), len(range(start, channels, step))


def _shuffle(draw, net, x, channels, _):
    groups = draw.one(*(count for count in (1, 2, 3) if channels % count == 0))
    turned = net.Transpose(net.Reshape(x, [0, groups, channels // groups, -1]), perm=[0, 2, 1, 3])
    return net.Reshape(turned, net.Shape(x)), channels


def _mix_channels_last(draw, net, x, channels, _):
    last = net.MatMul(net.Transpose(x, perm=[0, 2, 3, 1]), net.normal(channels, 10) / channels**0.5)
    return net.Transpose(draw.one(net.Tanh, net.Softmax, net.Identity)(last), perm=[0, 3, 1, 2]), 10


def _keep_shape(draw, net, x, channels, _):
    return draw.one(
        lambda: net.Relu(x),
        lambda: net.Mul(x, net.normal(channels, 1, 1)),
        lambda: net.Mul(x, net.Sigmoid(net.GlobalAveragePool(x))),
        lambda: net.MaxPool(net.Pad(x, [0, 0, 1, 0, 0, 0, 1, 1]), kernel_shape=[3, 2]),
        lambda: net.Slice(x, [-1], [-999], [draw.integer(0, 3)], [-1]),
        lambda: net.Slice(net.Concat(net.Neg(x), x, axis=2), [1], [9999], [2], [2]),
    )(), channels


def _average_channels(_draw, net, x, *_):
    return net.ReduceMean(x, [1]), 1


LAYERS = [
    _convolve,
    _convolve,
    _combine,
    _join,
    _take,
    _shuffle,
    _mix_channels_last,
    _keep_shape,
    _average_channels,
]


@case
def tangled_network(draw, net):
    channels = draw.one(3, 8, 20)
    maps = [(draw.tensor(draw.size(1, 3), channels, draw.size(1, 9), draw.size(1, 14)), channels)]
    for _ in range(draw.integer(4, 12)):
        maps.append(draw.one(*LAYERS)(draw, net, *draw.one(*maps[-2:]), maps))
    endings = net.Identity, net.Flatten, lambda x: net.Flatten(net.Transpose(x, perm=[0, 2, 3, 1]))
    outputs = [draw.one(*endings)(name) for name, _ in (maps[-1], *draw.some(maps, draw.integer(0, 2)))]
    return [*outputs, net.Concat(*map(net.Flatten, outputs), axis=1)] if draw.flag() else outputs
