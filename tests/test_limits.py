"""Every format is held to the same limits, and what passes them is refused in little memory."""

import json
import re
import sys

import flatbuffers
import numpy as np
import onnx
import pytest
import tflite
from onnx import helper

from lanewise import Session
from lanewise.limits import DEEPEST, MOST_AXES, MOST_NODES
from support.lite import Lite, options
from support.mnn_net import MnnNet, Table
from support.net import Net
from support.processes import in_new_process

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps the address space")


def onnx_of(build, *shape):
    net = Net()
    return net.model(build(net, net.input(*shape)))


def lite_of(build, *shape):
    net = Lite()
    return net.model(build(net, net.input(*shape)))


def mnn_of(build, *shape):
    net = MnnNet()
    return net.model(build(net, net.input(*shape)))


def onnx_with_weight(dims):
    net = Net()
    model = net.proto(net.Add(net.input(1), [1.0]))
    model.graph.initializer[0].dims[:] = dims
    return model.SerializeToString()


def lite_weight(net, shape):
    weight = net.weight([1.0])
    weight.shape = shape
    return weight


def onnx_nodes(count):
    """Appended to a graph, each two bytes are an empty node."""
    graph = onnx.load_from_string(onnx_of(lambda net, x: net.Neg(x), 1)).graph
    content = graph.SerializeToString() + b"\x0a\x00" * count
    length = bytes(len(content) >> shift & 0x7F | 0x80 for shift in (0, 7, 14, 21)) + b"\0"
    return onnx_of(lambda net, x: net.Neg(x), 1) + b"\x3a" + length + content


def flat_nodes(count, is_lite):
    """A list that names one empty table again and again. Both formats keep their nodes in field 3."""
    builder = flatbuffers.Builder()
    builder.StartObject(0)
    node = builder.EndObject()
    start = builder.Offset() + 4 * count
    nodes = builder.CreateNumpyVector(np.uint32(start - node - 4 * np.arange(count)))
    outputs, tensors = builder.CreateNumpyVector(np.int32([0])), nodes
    builder.StartObject(4)
    for field, vector in {0: tensors, 2: outputs, 3: nodes}.items():
        builder.PrependUOffsetTRelativeSlot(field, vector, 0)
    root = builder.EndObject()
    if is_lite:
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(root)
        subgraphs = builder.EndVector()
        tflite.ModelStart(builder)
        tflite.ModelAddVersion(builder, 3)
        tflite.ModelAddSubgraphs(builder, subgraphs)
        root = tflite.ModelEnd(builder)
    builder.Finish(root, b"TFL3" if is_lite else None)
    return bytes(builder.Output())


def onnx_functions(depth, calls):
    """Each function calls the next so many times, and the last negates."""
    opsets, net = [helper.make_opsetid("", 19), helper.make_opsetid("own", 1)], Net()
    model = net.proto(net.F1(net.input(1), domain="own"))
    for level in range(1, depth + 1):
        op, domain, count = (f"F{level + 1}", "own", calls) if level < depth else ("Neg", "", 1)
        nodes = [helper.make_node(op, [f"v{n}"], [f"v{n + 1}"], domain=domain) for n in range(count)]
        model.functions.append(helper.make_function("own", f"F{level}", ["v0"], [f"v{count}"], nodes, opsets))
    return model.SerializeToString()


def lite_nest(depth):
    nets = [Lite()]
    nets += [Lite(parent=nets[0]) for _ in range(depth)]
    for net in nets:
        call = options("StableHLOComposite", decompositionSubgraphIndex=net.index + 1)
        x = net.input(1)
        net.returns(net.NEG(x) if net is nets[-1] else net.STABLEHLO_COMPOSITE(x, options=call))
    return nets[0].model(nets[0].graph.tensors[-1])


def mnn_nest(depth):
    """Each graph has a branch that goes deeper, and one that gives its input back."""

    def level(number):
        net, aliases = MnnNet(), [Table("StringVec", data=["t0"])]
        x, branches = net.given(np.int32([1])), {"then_graph": f"g{number + 1}", "else_graph": f"g{depth}"}
        return net, x if number == depth else net.If(x, Table("IfParam", **branches, aliases_inputs=aliases))

    (main, y), *inner = map(level, range(depth + 1))
    subgraphs = [
        Table(
            "SubGraphProto",
            name=f"g{n}",
            inputs=[0],
            outputs=[int(n < depth)],
            tensors=net.names,
            nodes=net.operators,
        )
        for n, (net, _) in enumerate(inner, 1)
    ]
    return main.model(y, subgraphs=subgraphs)


def declaring(shape):
    net = Net()
    model = net.proto(net.Neg(net.input(1)))
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x0", 1, shape))
    return model.SerializeToString()


TOO_LARGE = r"UnsupportedError.*over the limit of 2147483648 elements or 8 GiB"
TOO_MANY_AXES = r"UnsupportedError.* axes is over the limit of 32"
TOO_MANY_NODES = r"UnsupportedError.*over the limit of 262144"
TOO_DEEP = r"ModelError.*nest more than 32 deep"
DAMAGED = r"ModelError.*out of all proportion"
NO_MEMORY = r"DeviceError: out of memory"
ONES, ONE_MORE = [1] * MOST_AXES, [1] * (MOST_AXES + 1)
MNN_ONES = Table("Blob", dims=[2**16] * 2, dataType=1, float32s=[1.0])

FILES = {
    "result.onnx": (TOO_LARGE, lambda: onnx_of(lambda n, x: n.Add(x, n.ConstantOfShape([2**16] * 2)), 1)),
    "bytes.onnx": (TOO_LARGE, lambda: onnx_of(lambda n, x: n.Cast(n.Expand(x, [2**31]), to=7), 1)),
    "result.tflite": (TOO_LARGE, lambda: lite_of(lambda n, x: n.TILE(x, [2**16] * 2), 1, 1)),
    "result.mnn": (TOO_LARGE, lambda: mnn_of(lambda n, x: n.Tile(x, [2**16] * 2), 1, 1)),
    "weight.onnx": (TOO_LARGE, lambda: onnx_with_weight([2**16] * 2)),
    "weight.tflite": (TOO_LARGE, lambda: lite_of(lambda n, x: n.ADD(x, lite_weight(n, [2**16] * 2)), 1)),
    "weight.mnn": (TOO_LARGE, lambda: mnn_of(lambda n, x: n.Const(MNN_ONES), 1)),
    "input.onnx": (TOO_LARGE, lambda: declaring([2**16] * 2)),
    "damaged.tflite": (DAMAGED, lambda: lite_of(lambda n, x: n.TILE(x, [2**28]), 1)),
    "damaged.mnn": (DAMAGED, lambda: mnn_of(lambda n, x: n.Tile(x, [2**28]), 1)),
    "axes.onnx": (TOO_MANY_AXES, lambda: onnx_of(lambda n, x: n.Reshape(x, ONE_MORE), 1)),
    "axes.tflite": (TOO_MANY_AXES, lambda: lite_of(lambda n, x: n.RESHAPE(x, ONE_MORE), 1)),
    "axes.mnn": (TOO_MANY_AXES, lambda: mnn_of(lambda n, x: n.Reshape(x, ONE_MORE, Table("Reshape")), 1)),
    "axes-of-input.onnx": (TOO_MANY_AXES, lambda: declaring([1] * 100)),
    "axes-of-weight.onnx": (TOO_MANY_AXES, lambda: onnx_with_weight([2**62] * 10**5)),
    "most-axes.onnx": ("-1.0$", lambda: onnx_of(lambda n, x: n.Neg(x), *ONES)),
    "nodes.onnx": (TOO_MANY_NODES, lambda: onnx_nodes(20 * MOST_NODES)),
    "nodes.tflite": (TOO_MANY_NODES, lambda: flat_nodes(20 * MOST_NODES, is_lite=True)),
    "nodes.mnn": (TOO_MANY_NODES, lambda: flat_nodes(20 * MOST_NODES, is_lite=False)),
    "doubling.onnx": (TOO_MANY_NODES, lambda: onnx_functions(30, calls=2)),
    "deep.onnx": (TOO_DEEP, lambda: onnx_functions(DEEPEST + 1, calls=1)),
    "deep.tflite": (TOO_DEEP, lambda: lite_nest(DEEPEST + 1)),
    "deep.mnn": (TOO_DEEP, lambda: mnn_nest(DEEPEST + 1)),
    "deepest.onnx": ("-1.0$", lambda: onnx_functions(DEEPEST, calls=1)),
    "deepest.tflite": ("-1.0$", lambda: lite_nest(DEEPEST)),
    "deepest.mnn": ("1$", lambda: mnn_nest(DEEPEST)),
    "memory-for-output.onnx": (NO_MEMORY, lambda: onnx_of(lambda n, x: n.Expand(x, [2**28]), 1)),
    "memory-for-input.onnx": (NO_MEMORY, lambda: declaring([2**28])),
    "memory-for-constant.onnx": (NO_MEMORY, lambda: onnx_of(lambda n, x: n.Add(x, n.Range(0.0, 2.0**28, 1.0)), 1)),
    "memory-for-arena.onnx": (
        NO_MEMORY,
        lambda: onnx_of(lambda n, x: n.ReduceSum(n.Softmax(n.Expand(x, [2**14] * 2))), 1),
    ),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """One process meets all the files, so it also has to work after each refusal."""
    from support.capped import try_each_file

    folder = tmp_path_factory.mktemp("limits")
    for name, (_, make) in FILES.items():
        (folder / name).write_bytes(make())
    return json.loads(in_new_process(try_each_file, folder, 300))


def test_each_limit_holds_within_300_megabytes(outcomes):
    assert {name: text for name, text in outcomes.items() if not re.match(FILES[name][0], text)} == {}
    assert outcomes.keys() == FILES.keys()


def test_wherever_the_memory_runs_out_it_is_a_refusal(tmp_path, monkeypatch):
    from support.capped import try_each_cap

    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(tmp_path))
    weights = np.ones((1024, 2048), np.float32)
    (tmp_path / "net.onnx").write_bytes(onnx_of(lambda n, x: n.MatMul(x, weights), 64, 1024))
    caps = 0, 4, 10, 20, 40, 70, 80, 90, 300, 10, 20, 25, 30, 35, 40
    without_llvm, *others = in_new_process(try_each_cap, tmp_path / "net.onnx", *caps).splitlines()
    assert without_llvm.startswith("DeviceError: cannot load LLVM")
    assert {NO_MEMORY if each.startswith(NO_MEMORY) else float(each) for each in others} == {NO_MEMORY, 2**27}


def test_a_process_that_may_not_run_generated_code_is_told_so(tmp_path):
    from support.capped import try_without_executable_memory

    (tmp_path / "net.onnx").write_bytes(declaring([1]))
    if not (printed := in_new_process(try_without_executable_memory, tmp_path / "net.onnx").strip()):
        pytest.skip("Linux before 6.3 has no such policy")
    assert printed.startswith("DeviceError: this process may not run generated code")


def test_a_long_chain_of_nodes_runs():
    net = Net()
    x = net.given(np.float32([1, 2]))
    for _ in range(1500):
        x = net.Add(net.Neg(x), [1.0, 3.0])
    assert Session(net.model(x)).run(net.feeds[0])[x].tolist() == [1, 2]
