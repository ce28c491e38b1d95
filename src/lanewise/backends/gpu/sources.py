"""The .wgsl files, and the two things that are done to them.

`$name` is filled in. A counted loop that ends in `// unrolled` is written out, because WGSL cannot ask a driver to
do that, and an array stays in registers only if every index is a constant.
"""

import re
from collections.abc import Mapping
from functools import cache
from importlib import resources
from string import Template

_UNROLLED = re.compile(
    r"^(?P<indent> *)for \(var (?P<index>\w+) = (?P<start>\w+); \w+ < (?P<stop>\w+); \w+\+\+\) \{ // unrolled\n"
    r"(?P<body>.*?)^(?P=indent)\}\n",
    re.MULTILINE | re.DOTALL,
)
_MOST_UNROLLED = 32


def source(file: str, /, **blanks: object) -> str:
    return _template(file).substitute(blanks)


def unrolled(text: str, constants: Mapping[str, object]) -> str:
    """Each bound of a loop is a number, or one of `constants`."""

    def written_out(loop: re.Match[str]) -> str:
        start, stop = (int(str(constants.get(bound, bound))) for bound in loop.group("start", "stop"))
        if stop - start > _MOST_UNROLLED:
            return loop[0]
        body = unrolled(loop["body"], constants)
        return "".join(f"{{\nconst {loop['index']} = {index};\n{body}}}\n" for index in range(start, stop))

    return _UNROLLED.sub(written_out, text)


@cache
def _template(file: str) -> Template:
    return Template(resources.files(__package__).joinpath(f"shaders/{file}.wgsl").read_text("utf-8"))
