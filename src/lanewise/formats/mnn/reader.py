"""MNN's `Net`, as a `Model`."""

from dataclasses import replace
from enum import IntEnum

import numpy as np

from lanewise.errors import ModelError, UnsupportedError
from lanewise.formats.files import Files
from lanewise.formats.flatbuffer import Table, damage_refused
from lanewise.formats.mnn.fields import DataType, Fields, Layout, run_time_type
from lanewise.formats.mnn.graph import Graph, Net, OpField, kind_of
from lanewise.formats.mnn.node import Value
from lanewise.formats.mnn.storage import Storage
from lanewise.formats.model import Model, TensorInfo
from lanewise.limits import NodeCount

_FROM_TENSORFLOW = (1, 2)
_STATIC = 2


class NetField(IntEnum):
    DESCRIPTIONS = 1
    OPERATORS = 3
    OUTPUT_NAMES = 4
    SOURCE = 6
    TENSOR_NAMES = 7
    USAGE = 9
    SUBGRAPHS = 10


def read_mnn(files: Files) -> Model:
    with damage_refused(), np.errstate(all="ignore"):
        root = Fields(Table.root(files.main.data))
        if root.byte(NetField.USAGE) == _STATIC:
            raise UnsupportedError("static models are not supported; convert it without --saveStaticModel")
        graph, inputs = main_graph(root, files)
        graph.translate()
        outputs = exposed_outputs(root, graph)
    if not outputs:
        raise ModelError("it holds no graph with outputs")
    if any(len({info.name for info in side} - {""}) < len(side) for side in (inputs, outputs)):
        raise ModelError("its inputs and outputs do not each have a name of their own")
    namings = graph.emit.namings(graph.by_name(), inputs + outputs)
    # The converter writes an open first size as 1.
    return replace(graph.model(inputs, outputs), any_batch=True, namings=namings)


def main_graph(root: Fields, files: Files) -> tuple[Graph, list[TensorInfo]]:
    """The graph, not yet translated, and its inputs."""
    native = Layout.NHWC if root.byte(NetField.SOURCE) in _FROM_TENSORFLOW else Layout.NCHW
    operators, names = root.tables(NetField.OPERATORS), root.texts(NetField.TENSOR_NAMES)
    declarations = [op for op in operators if kind_of(op) == "Input"]
    input_names = [names[op.integers(OpField.OUTPUTS)[0]] for op in declarations]
    subgraphs = {each.text(0): each for each in root.tables(NetField.SUBGRAPHS)}
    net = Net(Storage(files), native, subgraphs, input_names, len(files.main.data), NodeCount())
    graph = Graph(net, operators, names, root.tables(NetField.DESCRIPTIONS))
    return graph, [_declare(graph, op) for op in declarations]


def exposed_outputs(root: Fields, graph: Graph) -> list[TensorInfo]:
    return [_expose(graph, index) for index in _outputs(graph, root.texts(NetField.OUTPUT_NAMES))]


def _declare(graph: Graph, op: Fields) -> TensorInfo:
    [index], parameters = op.integers(OpField.OUTPUTS), op.table(OpField.PARAMETERS)
    dtype = run_time_type(parameters.integer(1, DataType.FLOAT))
    graph.define(index, Value(graph.names[index], dtype, Layout(parameters.byte(2, Layout.NC4HW4))))
    shape = tuple(size if size > 0 else None for size in parameters.integers(0))
    return _info(graph.value(index), shape or None)


def _outputs(graph: Graph, declared: list[str]) -> list[int]:
    """Where the file names none, they are the tensors that nothing reads."""
    if declared:
        return list(map(graph.index_of, dict.fromkeys(declared)))
    unread: dict[int, None] = {}
    for op in graph.operators:
        for index in op.integers(OpField.INPUTS):
            unread.pop(index, None)
        if kind_of(op) not in ("Input", "Const"):
            unread |= dict.fromkeys(op.integers(OpField.OUTPUTS))
    return list(unread)


def _expose(graph: Graph, index: int) -> TensorInfo:
    graph.emit.rename(graph.value(index).name, graph.names[index])
    return _info(replace(graph.value(index), name=graph.names[index]), None)


def _info(value: Value, shape: tuple[int | None, ...] | None) -> TensorInfo:
    if value.grid and value.dtype == np.int8:
        return TensorInfo(value.name, value.dtype, shape, float(value.grid.scale), int(value.grid.zero_point))
    return TensorInfo(value.name, value.dtype, shape)
