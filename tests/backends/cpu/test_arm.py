"""Choosing instructions for an Arm processor, and running on one."""

import ctypes
from types import SimpleNamespace

import numpy as np
import pytest

from lanewise import Session, UnsupportedError
from lanewise.backends.cpu.codegen.arm_features import arm_features
from lanewise.backends.cpu.codegen.target import default_target
from support.devices import EMULATED_CORE
from support.net import Net

emulated = pytest.mark.skipif(not EMULATED_CORE, reason="runs under scripts/emulate.py")


@pytest.mark.parametrize("platform", ["linux", "android"])
@pytest.mark.parametrize(
    ("hwcap", "expected"),
    [(0x8FF, set()), (0xAFF, set()), (0x1FFF, {"fullfp16"}), (0x10119FFF, {"fullfp16", "dotprod"})],
)
def test_linux_tells_the_features_by_hwcap(monkeypatch, platform, hwcap, expected):
    library = SimpleNamespace(getauxval=lambda kind: {16: hwcap}[kind.value])
    monkeypatch.setattr(ctypes, "CDLL", lambda _: library)
    assert arm_features(platform) == expected


@pytest.mark.parametrize(
    ("answers", "expected"),
    [({}, set()), ({"FP16": 1, "DotProd": 0}, {"fullfp16"}), ({"FP16": 1, "DotProd": 1}, {"fullfp16", "dotprod"})],
)
def test_macos_tells_the_features_by_sysctl(monkeypatch, answers, expected):
    pointer = ctypes.POINTER

    @ctypes.CFUNCTYPE(
        ctypes.c_int,
        ctypes.c_char_p,
        pointer(ctypes.c_int),
        pointer(ctypes.c_size_t),
        ctypes.c_void_p,
        ctypes.c_size_t,
    )
    def sysctlbyname(name, value, size, new, new_size):
        feature = name.decode().removeprefix("hw.optional.arm.FEAT_")
        if feature not in answers or size[0] != 4 or new or new_size:
            return -1
        value[0] = answers[feature]
        return 0

    monkeypatch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(sysctlbyname=sysctlbyname))
    assert arm_features("darwin") == expected


@emulated
def test_the_emulated_core_is_detected():
    features = {"cortex-a53": {"neon"}, "cortex-a76": {"neon", "dotprod", "fullfp16"}}[EMULATED_CORE]
    assert (default_target().cpu, default_target().features) == (EMULATED_CORE, features)


@emulated
def test_a_core_can_be_named_only_if_this_one_runs_its_code(monkeypatch):
    monkeypatch.setenv("LANEWISE_CPU", "cortex-a72")
    assert default_target().features == {"neon"}
    monkeypatch.setenv("LANEWISE_CPU", "neoverse-n1")
    if EMULATED_CORE == "cortex-a76":
        assert "dotprod" in default_target().features
    else:
        with pytest.raises(UnsupportedError, match="needs dotprod, fullfp16"):
            default_target()
    monkeypatch.setenv("LANEWISE_CPU", "haswell")
    with pytest.raises(UnsupportedError, match=r"haswell.*cortex-a53"):
        default_target()


@pytest.mark.parametrize("threads", [1, 3])
def test_every_thread_flushes_denormals_and_the_caller_keeps_its_mode(threads):
    net, tiny = Net(), np.full(200_000, 1e-30, np.float32)
    y = net.Mul(net.given(tiny), 1e-10)
    assert not Session(net.model(y), threads=threads).run(net.feeds[0])[y].any()
    assert (tiny[:1] * np.float32(1e-10)).view(np.int32) > 0
