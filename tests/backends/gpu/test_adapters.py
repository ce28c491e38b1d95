"""Choosing a GPU, and what is said when there is none."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
import wgpu

from lanewise import DeviceError, Session, UnsupportedError
from lanewise.backends.gpu import adapters
from support.net import Net


@pytest.fixture
def present(monkeypatch):
    """Makes wgpu find adapters, each given as (API, type, name)."""

    def install(*found):
        handles = [
            SimpleNamespace(
                info={"backend_type": api, "adapter_type": kind, "device": name, "description": ""},
                limits={"max-compute-invocations-per-workgroup": 0 if name == "no compute" else 256},
            )
            for api, kind, name in found
        ]
        monkeypatch.setattr(wgpu.gpu, "enumerate_adapters_sync", lambda: handles)

    monkeypatch.setattr(adapters, "adapters", adapters.adapters.__wrapped__)
    return install


def relu():
    net = Net()
    return net.model(net.Relu(net.input(3)))


def test_the_best_adapter_is_hardware_and_then_the_newer_api(present, recwarn):
    present(
        ("Vulkan", "CPU", "emulated"),
        ("OpenGL", "DiscreteGPU", "no compute"),
        ("OpenGL", "Unknown", "card"),
        ("Vulkan", "IntegratedGPU", "chip"),
        ("D3D12", "DiscreteGPU", "card"),
        ("Vulkan", "DiscreteGPU", "card"),
    )
    chosen = [str(adapters.choose(name)) for name in ("gpu", "vulkan", "opengl")]
    assert chosen == ["vulkan on card", "vulkan on card", "opengl on card"]
    assert not recwarn


def test_a_software_adapter_is_a_warning_unless_its_api_was_named(present, recwarn):
    present(("OpenGL", "CPU", "emulated"))
    adapters.choose("opengl")
    assert not recwarn
    with pytest.warns(UserWarning, match="software.*opengl on emulated"):
        adapters.choose("gpu")


@pytest.mark.parametrize(("api", "advice"), [("metal", "macOS"), ("opengl", "apt-get install libegl1")])
def test_a_missing_api_is_refused_with_what_is_present_and_what_to_install(present, api, advice):
    present(("Vulkan", "DiscreteGPU", "card"))
    with pytest.raises(DeviceError, match=f"no {api} adapter.*present: vulkan on card.*{advice}"):
        Session(relu(), api)


def test_no_adapter_at_all_is_refused(present):
    present()
    with pytest.raises(DeviceError, match="present: none"):
        Session(relu(), "gpu")


def test_without_wgpu_the_message_says_to_install_it(present, monkeypatch):
    monkeypatch.setitem(sys.modules, "wgpu", None)
    with pytest.raises(DeviceError, match="pip install wgpu"):
        Session(relu(), "vulkan")


def test_a_precision_that_gpus_lack_is_refused():
    with pytest.raises(UnsupportedError, match=r"'bf16'.*fp32, fp16"):
        Session(relu(), "gpu", precision="bf16")


def test_placement_names_the_api_that_ran(gpu):
    session = gpu.session(relu())
    session.run({"x0": np.ones(3, np.float32)})
    assert [(step.op, step.backend, step.reason) for step in session.placement] == [("Relu", gpu.backend, None)]
