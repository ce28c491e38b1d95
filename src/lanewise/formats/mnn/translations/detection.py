"""Anchors, box decoding and non-maximum suppression."""

import math

from lanewise.errors import ModelError, UnsupportedError
from lanewise.formats.mnn.fields import Layout
from lanewise.formats.mnn.node import Node, Value, translates
from lanewise.graph.arrays import INT32

_MOST_SHAPES = 1024
"""Of the boxes around one cell."""


@translates("NonMaxSuppressionV2")
def suppress(node: Node, *inputs: str) -> Value:
    return node.typed(node.cast(node.emit("lanewise.SuppressOneClass", *inputs), INT32), INT32)


@translates("PriorBox", layout=Layout.NCHW)
def prior_boxes(node: Node, *inputs: str) -> str:
    fields = node.parameters
    smallest, largest, given, variances = (fields.reals(field).tolist() for field in range(4))
    _check_shapes(max(len(smallest), 1) * (len(given) + 1))
    ratios = [1.0]
    for ratio in given:
        if all(abs(ratio - earlier) >= 1e-6 for earlier in ratios):
            ratios += [ratio, 1 / ratio] if fields.flag(4) else [ratio]
    boxes = []
    for index, size in enumerate(smallest):
        sides = [size, math.sqrt(size * largest[index])] if largest else [size]
        boxes += [(side, side) for side in sides]
        boxes += [(size * math.sqrt(ratio), size / math.sqrt(ratio)) for ratio in ratios[1:]]
    return node.emit(
        "lanewise.PriorBoxes",
        *inputs,
        boxes=boxes,
        picture_size=(fields.integer(6), fields.integer(7)),
        steps=(fields.integer(8), fields.integer(9)),
        offset=fields.real(10),
        clip=fields.flag(5),
        variances=variances,
    )


@translates("DetectionOutput")
def detection_output(node: Node, *inputs: str) -> str:
    fields = node.parameters
    return node.emit(
        "lanewise.DetectionOutput",
        *inputs,
        classes=fields.integer(0),
        overlap=fields.real(1),
        most=fields.integer(3),
        floor=fields.real(4),
        objectness_floor=fields.real(9, 0.01),
    )


@translates("Proposal")
def proposals(node: Node, *inputs: str) -> list[str]:
    fields, base = node.parameters, node.parameters.integer(1)
    ratios, scales = (node.storage.blob(fields.table(field)).array().tolist() for field in (6, 7))
    _check_shapes(len(ratios) * len(scales))
    boxes = []
    for ratio in ratios:
        width = math.floor(base / math.sqrt(ratio) + 0.5)
        boxes += [(width * scale, math.floor(width * ratio + 0.5) * scale) for scale in scales]
    return node.emit.several(
        2,
        "lanewise.Proposals",
        *inputs,
        boxes=boxes,
        centre=base / 2,
        stride=fields.integer(0),
        considered=fields.integer(2),
        most=fields.integer(3),
        overlap=fields.real(4),
        smallest=fields.integer(5),
    )


@translates("DetectionPostProcess")
def post_process(node: Node, *inputs: str) -> list[str]:
    fields = node.parameters
    if fields.integer(1) != 1 or fields.flag(6):
        raise UnsupportedError("several classes a box, and regular suppression, are not supported")
    return node.emit.several(
        4,
        "lanewise.BestDetections",
        *inputs,
        most=fields.integer(0),
        floor=fields.real(3),
        overlap=fields.real(4),
        classes=fields.integer(5),
        divisors=fields.reals(7).tolist(),
    )


def _check_shapes(count: int) -> None:
    if count > _MOST_SHAPES:
        raise ModelError(f"it asks for {count} boxes around each cell")
