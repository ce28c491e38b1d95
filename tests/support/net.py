"""Builds small ONNX models, with inputs to feed them."""

from dataclasses import dataclass

import numpy as np
from onnx import helper, numpy_helper


@dataclass(frozen=True)
class Open:
    """An open size, with its value in each of two runs."""

    name: str
    values: tuple[int, int]


class Net:
    """`net.Relu(x)` adds a node. Inputs are names; arrays, numbers and lists become weights."""

    def __init__(self, opset=19, seed=0):
        self.opset, self.random = opset, np.random.default_rng(seed)
        self.feeds = ({}, {})
        self._inputs, self._nodes, self._weights = [], [], []

    def normal(self, *shape):
        return self.random.standard_normal(shape).astype(np.float32)

    def input(self, *shape, make=None):
        """`make(*shape)` gives the values, which are normally distributed by default."""
        name = f"x{len(self._inputs)}"
        for run, feeds in enumerate(self.feeds):
            sizes = [size.values[run] if isinstance(size, Open) else size for size in shape]
            feeds[name] = np.asarray((make or self.normal)(*sizes))
        kind = helper.np_dtype_to_tensor_dtype(self.feeds[0][name].dtype)
        declared = [size.name if isinstance(size, Open) else size for size in shape]
        self._inputs.append(helper.make_tensor_value_info(name, kind, declared))
        return name

    def given(self, array):
        return self.input(*array.shape, make=lambda *_: array)

    def __getattr__(self, op):
        if not op[0].isupper():
            raise AttributeError(op)
        return lambda *inputs, **attributes: self.node(op, *inputs, **attributes)

    def node(self, op, *inputs, outputs=1, **attributes):
        names = [f"t{len(self._nodes)}_{index}" for index in range(outputs)]
        self._nodes.append(helper.make_node(op, [self._name(each) for each in inputs], names, **attributes))
        return names[0] if outputs == 1 else names

    def proto(self, *outputs):
        declared = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self._nodes, "net", self._inputs, declared, self._weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)

    def model(self, *outputs):
        return self.proto(*outputs).SerializeToString()

    def _name(self, value):
        if value is None or isinstance(value, str):
            return value or ""
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic):
            array = array.astype(np.float32)
        self._weights.append(numpy_helper.from_array(array, f"w{len(self._weights)}"))
        return self._weights[-1].name
