"""Operators that call subgraphs."""

import tflite

from lanewise.formats.model import TensorInfo
from lanewise.formats.tflite.node import Node, translates


@translates("IF", "stored")
def branch(node: Node) -> list[str]:
    options, (condition, *arguments) = node.options(tflite.IfOptions), node.inputs
    then = node.emit.graph([], lambda: node.inline(options.ThenSubgraphIndex(), arguments))
    otherwise = node.emit.graph([], lambda: node.inline(options.ElseSubgraphIndex(), arguments))
    return node.emit.several(len(then.outputs), "If", condition, then_branch=then, else_branch=otherwise)


@translates("WHILE", "stored")
def loop(node: Node) -> list[str]:
    """ONNX's loop takes its first condition from outside, and each later one from the body."""
    options, carried = node.options(tflite.WhileOptions), node.inputs

    def iteration(_count: str, _condition: str, *states: str) -> list[str]:
        results = node.inline(options.BodySubgraphIndex(), states)
        return [*node.inline(options.CondSubgraphIndex(), results), *results]

    [condition] = node.inline(options.CondSubgraphIndex(), carried)
    states = [TensorInfo("", each.dtype, each.shape) for each in map(node.declared, range(len(carried)))]
    scalar = TensorInfo("", None, ())
    body = node.emit.graph([scalar, scalar, *states], iteration, [scalar, *states])
    return node.emit.several(len(carried), "Loop", None, condition, *carried, body=body)


@translates("STABLEHLO_COMPOSITE", "stored")
def composite(node: Node) -> list[str]:
    """A named group of operators, which comes with a subgraph that does the same."""
    return node.inline(node.options(tflite.StableHLOCompositeOptions).DecompositionSubgraphIndex(), node.inputs)
