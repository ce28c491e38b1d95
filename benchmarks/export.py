"""Export the benchmark's networks to ONNX and ncnn. Runs in an environment that has PyTorch.

Usage: python benchmarks/export.py FOLDER [NAME ...]

A name outside the suite is a torchvision model (`tv.densenet121`) or a timm one (`timm.convnext_atto`),
with seeded random weights. It may end in its input's shape: `tv.resnet18@4x3x97x131`.
"""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
import torchvision
from huggingface_hub import hf_hub_download
from torch import nn

Example = tuple[nn.Module, dict[str, torch.Tensor]]


def picture(height: int = 224, width: int = 224) -> dict[str, torch.Tensor]:
    return {"image": torch.randn(1, 3, height, width)}


def fit_batch_norm(model: nn.Module) -> nn.Module:
    """Give a random network the statistics of a random batch, so that its activations keep their scale."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        model.train()(torch.randn(8, 3, 224, 224))
    return model


class FastRcnn(nn.Module):
    """ResNet-18 through `layer3`, ROI pooling and two dense layers."""

    def __init__(self) -> None:
        super().__init__()
        resnet = timm.create_model("resnet18.a1_in1k", pretrained=True)
        stem = resnet.conv1, resnet.bn1, resnet.act1, resnet.maxpool
        self.backbone = nn.Sequential(*stem, resnet.layer1, resnet.layer2, resnet.layer3)
        self.head = nn.Sequential(nn.Flatten(), nn.Linear(256 * 49, 1024), nn.ReLU(), nn.Linear(1024, 105))

    def forward(self, image: torch.Tensor, boxes: torch.Tensor) -> torch.Tensor:
        return self.head(torchvision.ops.roi_pool(self.backbone(image), boxes, (7, 7), 1 / 16))


def fast_rcnn() -> Example:
    corners = (torch.rand(300, 2, 2) * torch.tensor([639, 479])).sort(dim=1).values
    boxes = torch.cat([torch.zeros(300, 1), corners.reshape(300, 4)], dim=1)
    return FastRcnn(), picture(480, 640) | {"boxes": boxes}


class Dinov2(nn.Module):
    """DINOv2-small, returning its last hidden state alone."""

    def __init__(self) -> None:
        from transformers import AutoModel

        super().__init__()
        self.model = AutoModel.from_pretrained("facebook/dinov2-small")

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.model(image).last_hidden_state


def from_torchvision(name: str) -> Example:
    if name not in torchvision.models.list_models(torchvision.models.segmentation):
        return fit_batch_norm(torchvision.models.get_model(name)), picture()
    model = torchvision.models.get_model(name, weights_backbone=None)
    model.register_forward_hook(lambda _, __, results: results["out"])
    return fit_batch_norm(model), picture()


SUITE: dict[str, Callable[[], Example]] = {
    "resnet18": lambda: (timm.create_model("resnet18.a1_in1k", pretrained=True), picture()),
    "resnet50": lambda: (timm.create_model("resnet50.a1_in1k", pretrained=True), picture()),
    "mobilenet_v2": lambda: from_torchvision("mobilenet_v2"),
    "mobilenet_v3_small": lambda: from_torchvision("mobilenet_v3_small"),
    "squeezenet1_1": lambda: from_torchvision("squeezenet1_1"),
    "fast_rcnn": fast_rcnn,
    "dinov2_small": lambda: (Dinov2(), picture()),
}


def example(name: str) -> Example:
    torch.manual_seed(0)
    name, _, shape = name.partition("@")
    if shape:
        return example(name)[0], {"image": torch.randn(*map(int, shape.split("x")))}
    family, _, member = name.partition(".")
    if family == "tv":
        return from_torchvision(member)
    if family == "timm":
        return fit_batch_norm(timm.create_model(member)), picture()
    return SUITE[name]()


def export_minilm(folder: Path) -> None:
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), folder / "minilm.onnx")
    ids = np.random.default_rng(0).integers(1000, 30000, (1, 128))
    np.savez(folder / "minilm.npz", input_ids=ids, attention_mask=np.ones_like(ids), token_type_ids=0 * ids)


def export_ncnn(model: nn.Module, inputs: dict[str, torch.Tensor], stem: Path) -> None:
    """Convert through pnnx. A network that it cannot convert is timed without ncnn."""
    shapes = ",".join(str(list(value.shape)).replace(" ", "") for value in inputs.values())
    with tempfile.TemporaryDirectory() as scratch:
        torch.jit.trace(model, tuple(inputs.values()), check_trace=False).save(f"{scratch}/net.pt")
        pnnx = Path(sys.executable).with_name("pnnx")
        command = [pnnx, "net.pt", f"inputshape={shapes}", "fp16=0"]
        subprocess.run(command, cwd=scratch, capture_output=True, check=False)
        for made in Path(scratch).glob("net.ncnn.*"):
            shutil.move(made, f"{stem}.ncnn{made.suffix}")


def export(name: str, folder: Path) -> None:
    if name == "minilm":
        export_minilm(folder)
        return
    model, inputs = example(name)
    with torch.no_grad():
        torch.onnx.export(
            model.eval(),
            tuple(inputs.values()),
            folder / f"{name}.onnx",
            input_names=list(inputs),
            opset_version=17,
            dynamo=False,
        )
        export_ncnn(model, inputs, folder / name)
    np.savez(folder / f"{name}.npz", **{key: value.numpy() for key, value in inputs.items()})


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir(parents=True, exist_ok=True)
    for wanted in sys.argv[2:]:
        print(f"Exporting {wanted}", flush=True)
        export(wanted, target)
