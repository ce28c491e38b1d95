"""Inputs for the trained models, prepared as their manifest says."""

import json

import numpy as np
from PIL import Image


def pictures(models, file, size=None, images=None):
    """The feeds of a model that takes one batch of pictures."""
    manifest = json.loads((models / "manifest.json").read_text("utf-8"))
    [[given]] = [entry["inputs"] for entry in manifest if entry["file"] == f"models/{file}"]
    recipe = given["picture"]
    planar = recipe["layout"] == "NCHW"
    height, width = size or (given["shape"][2:] if planar else given["shape"][1:3])
    opened = [Image.open(models.parent / "images" / name).convert("RGB") for name in images or [recipe["image"]]]
    resized = [
        image.crop(recipe.get("crop")).resize((width, height), Image.Resampling.BILINEAR) for image in opened
    ]
    pixels = np.stack(resized)[..., :: -1 if recipe["channel_order"] == "BGR" else 1]
    pixels = (pixels - np.float32(recipe["mean"])) / recipe["std"]
    return {given["name"]: (pixels.transpose(0, 3, 1, 2) if planar else pixels).astype(given["dtype"])}
