"""The Fourier transform of an audio model's front end. A complex tensor is a pair of real ones."""

from functools import partial

from lanewise.formats.tflite.node import Node, translates


@translates("RFFT2D", "parts")
def real_fourier_transform(node: Node) -> list[str]:
    emit = node.emit
    height, width = (emit("Gather", node[1], axis) for axis in (0, 1))
    across = emit("DFT", emit("Unsqueeze", node[0], [-1]), width, -2, onesided=1)
    spectrum = emit("DFT", across, height, -3)
    return [emit("Gather", spectrum, part, axis=-1) for part in (0, 1)]


@translates("COMPLEX_ABS")
def magnitude(node: Node) -> str:
    squares = (node.emit("Mul", part, part) for part in node.parts(0))
    return node.emit("Sqrt", node.emit("Add", *squares))


def _part(which: int, node: Node) -> str:
    return node.parts(0)[which]


translates("REAL")(partial(_part, 0))
translates("IMAG")(partial(_part, 1))
