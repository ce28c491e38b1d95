"""What compilers and linkers make of the header and the object."""

import re

import numpy as np
import pytest

from lanewise.export.targets import SYSTEMS
from support.exported import BARE, STRICT, exported, on_linux, tool
from support.exported_networks import classifier, fast_rcnn
from support.net import Net

pytestmark = on_linux

ODD_NAMES = ["*/ #error /*", 'a\n#error "\\', "??/", "int", "a.b", "a_b", "入力\u202e", "%n$x\\u0041\r1", "\x1b[2J"]
LANGUAGES = {"c99": ["cc", "-xc", "-std=c99"], "c++11": ["c++", "-xc++", "-std=c++11"]}


def printed_by(program, folder, *objects, language="c99"):
    (folder / "main.c").write_text(f"#include <stdio.h>\n{program}")
    options = [*STRICT, "-Wshadow", "-Wundef", "-Wconversion", "-fPIE", "-pie", "-Wl,-z,text,--fatal-warnings"]
    tool(*LANGUAGES[language], folder / "main.c", "-xnone", *objects, *options, *BARE, "-o", folder / "main")
    return tool(folder / "main")


@pytest.mark.parametrize("language", LANGUAGES)
def test_names_from_the_model_stay_text(language, tmp_path):
    net = Net()
    x = net.input(2)
    model = net.proto(*(net.Add(x, float(number)) for number in range(len(ODD_NAMES))))
    for node, output, name in zip(model.graph.node, model.graph.output, ODD_NAMES, strict=True):
        node.output[0] = output.name = name
    library = exported(model.SerializeToString(), tmp_path)
    program = """
        #include "net.h"
        #include "net.h"
        #define SHOW(i) for (const char *c = NET_OUTPUT##i##_NAME; *c; c++) printf("%02x", *c & 255); puts("");
        int main(void) { NET_EACH_OUTPUT(SHOW) return 0; }
    """
    lines = printed_by(program, tmp_path, language=language).split()
    assert [bytes.fromhex(line).decode() for line in lines] == ODD_NAMES
    assert re.fullmatch(rb"[ -~\n]*", library.header.read_bytes())


@pytest.mark.parametrize("language", LANGUAGES)
def test_two_models_link_into_one_program(language, tmp_path):
    first, second = Net(), Net()
    doubled = first.Mul(first.input(2, 3), 2.0)
    counted = second.Add(second.given(np.array(0, np.int16)), np.int16(5))
    objects = [
        exported(first.model(doubled), tmp_path, name="doubler").object,
        exported(second.model(counted), tmp_path, name="addFive_2").object,
    ]
    program = """
        #include "doubler.h"
        #include "addFive_2.h"
        static char workspace[DOUBLER_WORKSPACE_BYTES + ADDFIVE_2_WORKSPACE_BYTES] __attribute__((aligned(64)));
        int main(void) {
            int shape[DOUBLER_OUTPUT0_RANK] = DOUBLER_OUTPUT0_SHAPE, scalar[] = ADDFIVE_2_INPUT0_SHAPE;
            float x[DOUBLER_INPUT0_ELEMENTS] = {1, 2, 3, 4, 5, 6}, y[DOUBLER_OUTPUT0_BYTES / 4];
            int16_t a = 30, b;
            if (doubler_run(workspace, x, y) != DOUBLER_OK || addFive_2_run(workspace, &a, &b)) return 1;
            printf("%d %d %d %d %g %d", shape[0], shape[1], ADDFIVE_2_INPUT0_RANK, scalar[0], y[5], b);
            return 0;
        }
    """
    assert printed_by(program, tmp_path, *objects, language=language) == "2 3 0 1 12 35"


def test_each_type_has_its_size_and_sign(tmp_path):
    net, dtypes = Net(), list(map(np.dtype, "?bBhHiIlLefd"))
    exported(net.model(*(net.given(np.zeros(3, dtype)) for dtype in dtypes)), tmp_path)
    program = """
        #include "net.h"
        #define SHOW(i) printf("%zu %d\\n", sizeof(net_input##i##_t), (double)(net_output##i##_t)-1 < 0);
        int main(void) { NET_EACH_INPUT(SHOW) return 0; }
    """
    expected = [f"{dtype.itemsize} {int(dtype.kind in 'if' and dtype != 'f2')}" for dtype in dtypes]
    assert printed_by(program, tmp_path).splitlines() == expected


def test_a_quantised_tensor_has_its_scale_and_zero_point(models, tmp_path):
    feeds = {"input_1": np.empty((1, 49, 10, 1))}
    [port] = exported(models / "tflite" / "kws-dscnn-int8.tflite", tmp_path, feeds).outputs
    program = """
        #include "net.h"
        int main(void) { printf("%a %d", NET_OUTPUT0_SCALE, 1-NET_OUTPUT0_ZERO_POINT); return 0; }
    """
    scale, steps = printed_by(program, tmp_path).split()
    assert (float.fromhex(scale), 1 - int(steps)) == (port.scale, port.zero_point) == (1 / 256, -128)


@pytest.mark.parametrize(
    ("target", "cpu"), [*((target, None) for target in SYSTEMS), ("x86_64-linux-gnu", "x86-64-v4")]
)
def test_an_object_stands_alone_and_has_no_state(target, cpu, tmp_path):
    model, feeds = fast_rcnn()
    path = exported(model, tmp_path, feeds, target=target, cpu=cpu).object
    prefix = "_" if "apple" in target else ""
    symbols = [line.split()[-2:] for line in tool("llvm-nm-19", "--extern-only", path).splitlines()]
    assert symbols == [["T", f"{prefix}net_run"], ["T", f"{prefix}net_run_parallel"]]
    sections = set(re.findall(r"^ +\d+ (\S+)", tool("llvm-objdump-19", "--section-headers", path), re.MULTILINE))
    allowed = r"__(text|const|literal\d+)|(\.rela)?\.(text|rodata(\.cst\d+)?)|\.(symtab|strtab|note\.GNU-stack)"
    assert [name for name in sections if not re.fullmatch(allowed, name)] == []
    assert "apple" in target or ".note.GNU-stack" in sections
    code = tool("llvm-objdump-19", "--disassemble", "--reloc", path)
    assert not re.search(r"R_X86_64_(64|32)|R_AARCH64_ABS|ARM64_RELOC_UNSIGNED", code)
    if "apple" in target or "android" in target:
        assert "fmla" in code
        assert not re.search(r"\b[xw]18\b", code), "the system reserves this register"
    if "x86" in target:
        assert ("zmm" in code) == (cpu == "x86-64-v4")


def test_the_same_model_gives_the_same_files(tmp_path):
    model, feeds = classifier()
    first, second = (exported(model, tmp_path / folder, feeds) for folder in "ab")
    assert first.object.read_bytes() == second.object.read_bytes()
    assert first.header.read_bytes() == second.header.read_bytes()


def test_weights_that_layers_share_are_stored_once(tmp_path):
    net = Net()
    weights = net.Identity(net.normal(256, 256))
    library = exported(net.model(net.MatMul(net.MatMul(net.input(8, 256), weights), weights)), tmp_path)
    assert 256 * 256 * 4 < library.constant_bytes < 256 * 256 * 5
    assert library.object.stat().st_size == library.constant_bytes + library.code_bytes
