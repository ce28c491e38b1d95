"""Pooling, resizing, and the operators that trade space for depth or for batch."""

from enum import IntEnum

from lanewise.errors import UnsupportedError
from lanewise.formats.emitter import Argument
from lanewise.formats.mnn.fields import Layout, choice
from lanewise.formats.mnn.node import Node, translates
from lanewise.formats.mnn.translations.convolution import auto_pad_of, plausible
from lanewise.graph.arrays import FLOAT32, INT64

_POOLS = {0: "Max", 1: "Average"}
_COORDINATES = {
    1: "align_corners",
    2: "half_pixel",
    3: "pytorch_half_pixel",
    4: "asymmetric",
    5: "tf_half_pixel_for_nn",
}
_RESIZE_MODES = {1: "floor", 2: "linear", 3: "cubic", 4: "round"}


class PoolField(IntEnum):
    PAD_X = 0
    PAD_Y = 1
    GLOBAL = 2
    KERNEL_X = 3
    KERNEL_Y = 4
    STRIDE_X = 5
    STRIDE_Y = 6
    TYPE = 7
    PAD_MODE = 8
    CEIL = 10
    PADS = 11
    COUNTING = 12


class InterpField(IntEnum):
    WIDTH_SCALE = 0
    HEIGHT_SCALE = 1
    WIDTH = 2
    HEIGHT = 3
    TYPE = 4
    ALIGN_CORNERS = 5
    HALF_PIXEL = 6
    COORDINATES = 10
    DEPTH_SCALE = 11
    DEPTH = 12


@translates("Pooling", "PoolInt8", layout=Layout.NCHW, computes=True)
def pool(node: Node, x: str) -> str:
    fields = node.parameters
    kind = choice(_POOLS, fields.byte(PoolField.TYPE), "the pooling type")
    if fields.flag(PoolField.GLOBAL):
        return node.emit(f"Global{kind}Pool", x)
    auto_pad = auto_pad_of(fields.byte(PoolField.PAD_MODE))
    pads = fields.integers(PoolField.PADS)
    counts_padding = {1: True, 2: False}.get(fields.byte(PoolField.COUNTING), auto_pad == "NOTSET" and not pads)
    if len(pads) == 2:
        pads = pads[0], 0, pads[1], 0
    return node.on_picture(
        "lanewise.CaffePool",
        x,
        average=kind == "Average",
        kernel_shape=plausible((fields.integer(PoolField.KERNEL_Y), fields.integer(PoolField.KERNEL_X))),
        strides=plausible((fields.integer(PoolField.STRIDE_Y) or 1, fields.integer(PoolField.STRIDE_X) or 1)),
        pads=plausible(pads or (fields.integer(PoolField.PAD_Y), fields.integer(PoolField.PAD_X)) * 2),
        auto_pad=auto_pad,
        ceil_mode=auto_pad == "NOTSET" and fields.flag(PoolField.CEIL, True),
        count_include_pad=counts_padding,
    )


@translates("Pooling3D", layout=Layout.NCHW, computes=True)
def pool_3d(node: Node, x: str) -> str:
    strides, kernel, pads = (plausible(node.parameters.integers(field)) for field in range(3))
    kind = choice(_POOLS, node.parameters.byte(3), "the pooling type")
    if node.parameters.flag(5):
        return node.emit(f"Global{kind}Pool", x)
    auto_pad = auto_pad_of(node.parameters.byte(4))
    counting = {"count_include_pad": auto_pad == "NOTSET"} if kind == "Average" else {}
    window = {"kernel_shape": kernel, "strides": strides, "pads": pads * 2, "auto_pad": auto_pad}
    return node.emit(f"{kind}Pool", x, **window, **counting)


@translates("Interp", "Interp3D", layout=Layout.NCHW, computes=True)
def interpolate(node: Node, x: str, target: Argument = None) -> str:
    """A second input holds sizes or scales for every axis, or else a height and a width."""
    fields = node.parameters
    mode = choice(_RESIZE_MODES, fields.integer(InterpField.TYPE), "the resize type")
    by_scales = bool(target) and node.inputs[1].dtype == FLOAT32
    if code := fields.byte(InterpField.COORDINATES):
        coordinates = choice(_COORDINATES, code, "the coordinate rule")
    elif fields.flag(InterpField.HALF_PIXEL) and mode != "floor":
        coordinates = "half_pixel"
    else:
        coordinates = "align_corners" if fields.flag(InterpField.ALIGN_CORNERS) and not by_scales else "asymmetric"
    if target:
        return node.emit("lanewise.Interpolate", x, target, mode=mode, coordinates=coordinates)
    sizes = tuple(map(fields.integer, (InterpField.DEPTH, InterpField.HEIGHT, InterpField.WIDTH)))
    scales = tuple(map(fields.real, (InterpField.DEPTH_SCALE, InterpField.HEIGHT_SCALE, InterpField.WIDTH_SCALE)))
    stored = {"sizes": sizes} if all(sizes[1:]) else {"scales": scales}
    return node.on_picture("lanewise.Interpolate", x, mode=mode, coordinates=coordinates, **stored)


@translates("Resize", layout=Layout.NCHW)
def resize(node: Node, x: str) -> str:
    scales = node.parameters.real(1), node.parameters.real(0)
    return node.emit("lanewise.Interpolate", x, scales=scales, mode="linear", coordinates="asymmetric")


@translates("GridSample", layout=Layout.NCHW)
def grid_sample(node: Node, x: str, grid: str) -> str:
    mode = choice({0: "linear", 1: "nearest"}, node.parameters.byte(0), "the sampling mode")
    border = choice({0: "zeros", 1: "border", 2: "reflection"}, node.parameters.byte(1), "the border mode")
    return node.emit("GridSample", x, grid, mode=mode, padding_mode=border, align_corners=node.parameters.flag(2))


@translates("ROIPooling", layout=Layout.NCHW)
def roi_pool(node: Node, x: str, boxes: str) -> str:
    bins, scale = (node.parameters.integer(1), node.parameters.integer(0)), node.parameters.real(2)
    return node.emit("MaxRoiPool", x, _as_rows(node, boxes), pooled_shape=bins, spatial_scale=scale)


@translates("ROIAlign", layout=Layout.NCHW)
def roi_align(node: Node, x: str, boxes: str, images: str = "") -> str:
    """Without `images`, each box starts with the index of its image."""
    emit, fields = node.emit, node.parameters
    if fields.flag(6):
        raise UnsupportedError("gradients are not supported")
    boxes = _as_rows(node, boxes)
    if not images:
        images, boxes = emit("Gather", boxes, 0, axis=1), emit("Slice", boxes, [1], [5], [1])
    samples, by_maximum = max(fields.integer(3, -1), 0), fields.byte(5, 1) == 0
    if by_maximum and not samples:
        raise UnsupportedError("the maximum is not supported without a sampling ratio")
    # ONNX's maximum is not that of the samples, so each sample becomes a bin and those are pooled.
    split = samples if by_maximum else 1
    bins = emit(
        "RoiAlign",
        x,
        boxes,
        emit("Reshape", node.cast(images, INT64), [-1]),
        output_width=fields.integer(0) * split,
        output_height=fields.integer(1) * split,
        spatial_scale=fields.real(2),
        sampling_ratio=samples // split,
        coordinate_transformation_mode="half_pixel" if fields.flag(4) else "output_half_pixel",
    )
    return emit("MaxPool", bins, kernel_shape=(split, split), strides=(split, split)) if by_maximum else bins


def _as_rows(node: Node, boxes: str) -> str:
    """Older files hold boxes as [R, 5, 1, 1], and Caffe's as [R, 1, 1, 5]."""
    return node.emit("Flatten", boxes)


@translates("DepthToSpace", "SpaceToDepth", layout=Layout.NCHW)
def depth_and_space(node: Node, x: str) -> str:
    mode = choice({0: "DCR", 1: "CRD"}, node.parameters.byte(1), "the mode")
    return node.emit(node.kind, x, blocksize=node.parameters.integer(0), mode=mode)


@translates("BatchToSpaceND", "SpaceToBatchND", layout=Layout.NHWC)
def batch_and_space(node: Node, x: str, *block_and_margins: str) -> str:
    stored = (node.storage.blob(node.parameters.table(field)) for field in (0, 1))
    return node.emit(f"lanewise.{node.kind}", x, *(block_and_margins or stored))
