"""Export the networks whose shapes change as they run. Runs in an environment that has PyTorch.

Usage: python benchmarks/export_dynamic.py FOLDER [NAME ...]
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import timm
import torch
import transformers
from torch import nn
from torchvision.models import detection


class Export(NamedTuple):
    model: nn.Module
    inputs: dict[str, torch.Tensor]
    outputs: list[str]
    open_axes: dict[str, dict[int, str]]


class OnePicture(nn.Module):
    """A detector over one picture, with its results as a tuple."""

    def __init__(self, detector: nn.Module) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.detector([image])[0].values())


def rcnn(build: Callable[..., nn.Module], outputs: list[str]) -> Export:
    """A trained ResNet-50 under seeded random heads, whose scores are spread so that a few boxes pass."""
    sizes = {"min_size": 160, "max_size": 256, "rpn_post_nms_top_n_test": 100, "box_detections_per_img": 30}
    detector = build(weights=None, weights_backbone=None, num_classes=6, box_score_thresh=0.5, **sizes).eval()
    trained = timm.create_model("resnet50.a1_in1k", pretrained=True)
    detector.backbone.body.load_state_dict(trained.state_dict(), strict=False)
    image = nn.functional.interpolate(torch.rand(1, 3, 12, 16), (300, 400))[0]
    scorer, logits = detector.roi_heads.box_predictor.cls_score, []
    with scorer.register_forward_hook(lambda _, __, output: logits.append(output)):
        detector([image])
    spread = 1.2 / logits[0].std(0).mean()
    scorer.weight *= spread
    scorer.bias.sub_(logits[0].mean(0)).mul_(spread)[0] += 2.5
    return Export(OnePicture(detector), {"image": image}, outputs, {"image": {1: "height", 2: "width"}})


def whisper_encoder() -> Export:
    encoder = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    return Export(encoder, {"features": torch.randn(1, 80, 3000)}, ["hidden"], {"features": {0: "batch"}})


class CachedGpt2(nn.Module):
    """DistilGPT2, with each layer's keys and values as inputs and outputs."""

    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.GPT2LMHeadModel.from_pretrained(
            "distilbert/distilgpt2", attn_implementation="eager"
        )

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, *past: torch.Tensor) -> tuple:
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache).logits
        return logits, *(each for layer in cache.layers for each in (layer.keys, layer.values))


def distilgpt2() -> Export:
    past = {f"past{index}": torch.randn(1, 12, 4, 64) for index in range(12)}
    inputs = {
        "ids": torch.ones(1, 3).long(),
        "mask": torch.ones(1, 7).long(),
        "positions": torch.arange(4, 7)[None],
    }
    axes = {name: {0: "batch", 1: "total" if name == "mask" else "new"} for name in inputs}
    axes |= {name: {0: "batch", 2: "past"} for name in past}
    return Export(CachedGpt2(), inputs | past, ["logits", *(f"present{index}" for index in range(12))], axes)


NETWORKS: dict[str, Callable[[], Export]] = {
    "faster_rcnn": partial(rcnn, detection.fasterrcnn_resnet50_fpn, ["boxes", "labels", "scores"]),
    "mask_rcnn": partial(rcnn, detection.maskrcnn_resnet50_fpn, ["boxes", "labels", "scores", "masks"]),
    "whisper_encoder": whisper_encoder,
    "distilgpt2": distilgpt2,
}


@torch.no_grad()
def export(name: str, folder: Path) -> None:
    torch.manual_seed(0)
    model, inputs, outputs, open_axes = NETWORKS[name]()
    names = {"input_names": list(inputs), "output_names": outputs, "dynamic_axes": open_axes}
    torch.onnx.export(
        model.eval(), (*inputs.values(),), folder / f"{name}.onnx", opset_version=17, dynamo=False, **names
    )
    np.savez(folder / f"{name}.npz", **{key: value.numpy() for key, value in inputs.items()})


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir(parents=True, exist_ok=True)
    for wanted in sys.argv[2:]:
        print(f"Exporting {wanted}", flush=True)
        export(wanted, target)
