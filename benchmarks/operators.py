"""Times `lanewise.ops` on one thread, arrays in and out, beside ONNX Runtime and NumPy."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from onnx import TensorProto, helper

from engines import open_onnxruntime
from lanewise import ops
from timing import OURS, error, print_heading, print_row, race

Contest = tuple[str, Callable[[], np.ndarray], str, Callable[[], np.ndarray]]
MATMUL_SHAPES = (1024, 1024, 1024), (257, 384, 1536), (300, 4096, 105)

random = np.random.default_rng(0)


def normal(*shape: int) -> np.ndarray:
    return random.standard_normal(shape, np.float32)


def roi_pool() -> Contest:
    corners = np.sort(random.random((300, 2, 2)) * [800, 608], axis=1).reshape(300, 4)
    inputs = {"x": normal(1, 512, 38, 50), "rois": np.pad(corners, [(0, 0), (1, 0)]).astype(np.float32)}
    node = helper.make_node("MaxRoiPool", list(inputs), ["y"], pooled_shape=[7, 7], spatial_scale=1 / 16)
    *given, result = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in (*inputs, "y"))
    graph = helper.make_graph([node], "roi_pool", given, [result])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    peer = open_onnxruntime(model.SerializeToString(), inputs, threads=1)
    return (
        "roi_pool",
        partial(ops.roi_pool, *inputs.values(), 7, 1 / 16, threads=1),
        "ONNX Runtime",
        lambda: peer()[0],
    )


def batch_to_space() -> Contest:
    x = normal(16, 17, 17, 256)
    ours = partial(ops.batch_to_space_nd, x, [4, 4], [[0, 0], [0, 0]], threads=1)
    return "batch_to_space_nd", ours, "NumPy", x.reshape(4, 4, 1, 17, 17, 256).transpose(2, 3, 0, 4, 1, 5).copy


def contests() -> Iterator[Contest]:
    yield roi_pool()
    yield batch_to_space()
    for rows, depth, columns in MATMUL_SHAPES:
        a, b = normal(rows, depth), normal(depth, columns)
        yield (
            f"matmul {rows}x{depth}x{columns}",
            partial(ops.matmul, a, b, threads=1),
            "NumPy",
            partial(np.matmul, a, b),
        )


def main() -> None:
    print_heading("Milliseconds on 1 thread.", ["operator", OURS, "peer", "its time", "vs peer"])
    for name, ours, peer, theirs in contests():
        if not error(ours(), theirs()) <= 1e-5:
            raise SystemExit(f"{name} differs from {peer}")
        times = race({OURS: ours, peer: theirs}, rounds=7)
        milliseconds = [f"{times.seconds(each) * 1e3:.2f}" for each in (OURS, peer)]
        print_row([name, milliseconds[0], peer, milliseconds[1], f"{times.speedup(peer):.2f}x"])


if __name__ == "__main__":
    main()
