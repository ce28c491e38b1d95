"""ONNX's `ModelProto`, as a `Model`."""

from enum import IntEnum
from pathlib import Path
from typing import Any

from lanewise.errors import ModelError, UnsupportedError
from lanewise.formats.model import Model, Operation, TensorInfo, element_type
from lanewise.formats.onnx.tensors import TensorField, TensorReader
from lanewise.formats.onnx.wire import Message
from lanewise.formats.snapshot import Snapshot

_DEFAULT_DOMAINS = ("", "ai.onnx")


class ModelField(IntEnum):
    GRAPH = 7
    OPSET_IMPORT = 8


class GraphField(IntEnum):
    NODE = 1
    INITIALIZER = 5
    INPUT = 11
    OUTPUT = 12
    SPARSE_INITIALIZER = 15


class NodeField(IntEnum):
    INPUT = 1
    OUTPUT = 2
    NAME = 3
    OP_TYPE = 4
    ATTRIBUTE = 5
    DOMAIN = 7


class AttributeField(IntEnum):
    NAME = 1
    FLOAT = 2
    INT = 3
    STRING = 4
    TENSOR = 5
    FLOATS = 7
    INTS = 8
    STRINGS = 9
    TYPE = 20


def read_onnx(snapshot: Snapshot, folder: Path | None) -> Model:
    model = Message(snapshot.data)
    graph = model.message(ModelField.GRAPH)
    if GraphField.OUTPUT not in graph:
        raise ModelError("it holds no graph with outputs" if len(snapshot.data) else "it is empty")
    if GraphField.SPARSE_INITIALIZER in graph:
        raise UnsupportedError("sparse weights are not supported")
    opsets = {entry.text(1): entry.integer(2) for entry in model.messages(ModelField.OPSET_IMPORT)}
    if not opsets:
        raise ModelError("it names no operator set; it may be truncated")
    tensors = TensorReader(snapshot, folder)
    weights = {each.text(TensorField.NAME): tensors.read(each) for each in graph.messages(GraphField.INITIALIZER)}
    inputs = (_tensor_info(value) for value in graph.messages(GraphField.INPUT))
    return Model(
        inputs=tuple(info for info in inputs if info.name not in weights),
        outputs=tuple(_tensor_info(value) for value in graph.messages(GraphField.OUTPUT)),
        weights=weights,
        operations=tuple(_operation(node, tensors) for node in graph.messages(GraphField.NODE)),
        opset=max(opsets.get(domain, 0) for domain in _DEFAULT_DOMAINS),
    )


def _tensor_info(value: Message) -> TensorInfo:
    name, declared = value.text(1), value.message(2)
    if any(kind in declared for kind in (4, 5, 8, 9)):
        raise UnsupportedError(f"{name!r} is a sequence, a map, a sparse tensor or optional: not supported")
    tensor = declared.message(1)
    dtype = element_type(tensor.integer(1)) if tensor.integer(1) else None
    shape = tuple(map(_dimension, tensor.message(2).messages(1))) if 2 in tensor else None
    return TensorInfo(name, dtype, shape)


def _dimension(dimension: Message) -> int | str | None:
    if 1 in dimension and dimension.integer(1) >= 0:
        return dimension.integer(1)
    return dimension.text(2) or None


def _operation(node: Message, tensors: TensorReader) -> Operation:
    domain, op = node.text(NodeField.DOMAIN), node.text(NodeField.OP_TYPE)
    outputs = tuple(node.texts(NodeField.OUTPUT))
    attributes = node.messages(NodeField.ATTRIBUTE)
    return Operation(
        op=op if domain in _DEFAULT_DOMAINS else f"{domain}.{op}",
        name=node.text(NodeField.NAME) or next(iter(outputs), ""),
        inputs=tuple(node.texts(NodeField.INPUT)),
        outputs=outputs,
        attributes={each.text(AttributeField.NAME): _attribute(each, tensors) for each in attributes},
    )


def _attribute(attribute: Message, tensors: TensorReader) -> Any:
    """The value, chosen by `AttributeProto.AttributeType`. None for kinds that no supported operator takes."""
    match attribute.integer(AttributeField.TYPE):
        case 1:
            return [0.0, *attribute.floats(AttributeField.FLOAT).tolist()][-1]
        case 2:
            return attribute.integer(AttributeField.INT)
        case 3:
            return attribute.text(AttributeField.STRING)
        case 4:
            return tensors.read(attribute.message(AttributeField.TENSOR))
        case 6:
            return tuple(attribute.floats(AttributeField.FLOATS).tolist())
        case 7:
            return tuple(attribute.integers(AttributeField.INTS))
        case 8:
            return tuple(attribute.texts(AttributeField.STRINGS))
    return None
