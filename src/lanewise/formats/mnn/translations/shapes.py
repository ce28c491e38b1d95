"""Constants, shapes, and the operators that move elements by a rule of the shapes alone."""

import itertools
from dataclasses import replace

import numpy as np

from lanewise.formats.emitter import Argument
from lanewise.formats.mnn.fields import Layout, choice
from lanewise.formats.mnn.node import Node, Value, directly, translates
from lanewise.graph.arrays import INT32

_FROM_CAFFE, _FROM_TORCH = 0, 4
_SYMMETRIC = 2

translates("Tile")(directly("Tile"))
translates("Range")(directly("Range"))
translates("BroadcastTo")(directly("Expand"))
translates("Transpose")(directly("lanewise.TransposeBy"))
translates("Reverse")(directly("lanewise.Reverse"))
translates("SliceTf")(directly("lanewise.Cutout"))


@translates("Const", "TrainableParam")
def constant(node: Node) -> Value:
    weight = node.storage.blob(node.parameters)
    return Value(node.emit.tensor(weight), weight.dtype, Layout(node.parameters.byte(1)))


@translates("Identity", "Copy", "Dropout")
def identity(node: Node, *_: str) -> list[Value]:
    return list(node.inputs)


@translates("ConvertTensor")
def convert(node: Node, _: str) -> Value:
    """MNN goes by the layout that the input has, and never by the one that this operator names."""
    return node.laid_out(node.inputs[0], Layout(node.parameters.byte(1)))


@translates("Shape")
def shape_of(node: Node, x: str) -> Value:
    if node.inputs[0].layout == Layout.NC4HW4:
        x = node.laid_out(node.inputs[0], node.layout).name
    end = node.parameters.integer(3) if node.parameters.flag(2) else None
    return Value(
        node.cast(node.emit("Shape", x, start=node.parameters.integer(1), end=end), INT32), INT32, node.layout
    )


@translates("Size", "Rank")
def count(node: Node, x: str) -> Value:
    counted = node.emit("Shape", x) if node.kind == "Rank" else x
    return Value(node.cast(node.emit("Size", counted), INT32), INT32, node.native_layout)


@translates("Fill")
def fill(node: Node, shape: str, value: str) -> Value:
    return replace(node.inputs[1], name=node.emit("Expand", node.emit("Reshape", value, []), shape))


@translates("ZerosLike")
def zeros_like(node: Node, x: str) -> str:
    return node.emit("Expand", node.number(0), node.emit("Shape", x))


@translates("Reshape")
def reshape(node: Node, x: str, shape: Argument = None) -> Value | str:
    """A packed tensor from TensorFlow is reshaped in NHWC order, though a stored shape is given as NCHW."""
    source, dims = node.inputs[0], node.parameters.integers(0)
    literal_zeros = bool(shape) and node.inputs[1].layout == Layout.NHWC
    if source.layout != Layout.NC4HW4 or node.parameters.byte(1) != Layout.NHWC:
        return node.emit("Reshape", x, shape or dims, allowzero=literal_zeros)
    last = node.laid_out(source, Layout.NHWC)
    result = node.emit("Reshape", last.name, shape or (*dims[:1], *dims[2:], *dims[1:2]), allowzero=literal_zeros)
    return node.laid_out(replace(last, name=result), source.layout)


@translates("Flatten")
def flatten(node: Node, x: str) -> str:
    """With a last axis it is Caffe's, which merges only the axes up to that one."""
    emit, first, last = node.emit, node.parameters.integer(0), node.parameters.integer(1)
    if not last:
        return emit("Flatten", x, axis=first)
    trailing = [emit("Shape", x, start=last + 1)] if last != -1 else []
    return emit("Reshape", x, emit("Concat", emit("Shape", x, end=first), [-1], *trailing, axis=0))


@translates("Squeeze", "Unsqueeze")
def squeeze(node: Node, x: str, axes: Argument = None) -> str:
    return node.emit(node.kind, x, node.parameters.integers(0) or axes or [])


@translates("ExpandDims")
def expand_dims(node: Node, x: str, axis: Argument = None) -> str:
    return node.emit("Unsqueeze", x, axis or [node.parameters.integer(2)])


@translates("Permute")
def permute(node: Node, x: str) -> str:
    return node.emit("Transpose", x, perm=node.parameters.integers(0) or None)


@translates("Concat")
def concat(node: Node, *parts: str) -> str:
    return node.emit("Concat", *parts, axis=node.parameters.integer(0))


@translates("Pack")
def stack(node: Node, *parts: str) -> str:
    axis = node.parameters.integer(1)
    return node.emit("Concat", *(node.emit("Unsqueeze", part, [axis]) for part in parts), axis=axis)


@translates("Unpack")
def unstack(node: Node, x: str) -> list[str]:
    return [node.emit("Gather", x, index, axis=node.parameters.integer(0)) for index in range(node.output_count)]


@translates("Slice")
def split(node: Node, x: str, sizes: Argument = None) -> list[str]:
    """Caffe stores the edges between the parts, and the others their sizes. One number means equal parts."""
    axis, stored, source = node.parameters.integer(0), node.parameters.integers(1), node.parameters.byte(2)
    if source == _FROM_TORCH and len(stored) == 1:
        edges = tuple(stored[0] * part for part in range(1, node.output_count))
    elif source == _FROM_CAFFE and stored:
        edges = stored[: node.output_count - 1]
    elif sizes or len(stored) > 1:
        return node.emit.several(node.output_count, "lanewise.SplitWithRest", x, sizes or stored, axis)
    else:
        return node.emit.several(node.output_count, "Split", x, axis=axis)
    bounds = itertools.pairwise((0, *edges, np.iinfo(INT32).max))
    return [node.emit("Slice", x, [start], [end], [axis]) for start, end in bounds]


@translates("StridedSlice")
def strided_slice(node: Node, x: str, *bounds: str) -> str:
    """From ONNX, the bounds are those of its `Slice`."""
    if node.parameters.integer(7) == 1:
        return node.emit("Slice", x, *bounds)
    masks = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_mask")
    attributes = {name: node.parameters.integer(field) for field, name in enumerate(masks, 2)}
    return node.emit("lanewise.IndexByMasks", x, *bounds, **attributes)


@translates("Crop")
def crop(node: Node, x: str, like: str) -> str:
    return node.emit(
        "lanewise.Crop", x, like, axis=node.parameters.integer(0, 2), offsets=node.parameters.integers(1)
    )


@translates("Padding")
def pad(node: Node, x: str, pairs: str, value: str = "") -> str:
    if node.parameters.byte(0) == _SYMMETRIC:
        return node.emit("lanewise.PadSymmetric", x, pairs)
    mode = choice({0: "constant", 1: "reflect", 3: "edge"}, node.parameters.byte(0), "the mode")
    emit, source = node.emit, node.inputs[0]
    pads = emit("Transpose", emit("Reshape", pairs, [-1, 2]))
    zero = node.number(float(source.grid.zero_point) if source.grid and source.dtype == np.int8 else 0)
    return emit("Pad", x, pads, node.cast(value, source.dtype) if value else zero, mode=mode)
