"""`lanewise.image.prepare`, and the way back."""

import json
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from lanewise import InputError, Session, image
from lanewise.formats.model import TensorInfo
from support.manifest import pictures
from support.pictures import saved

SCENE = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
PIXEL = np.array([[[0, 100, 255]]], np.uint8)


def declared(*shape, dtype="float32", scale=None, zero_point=None):
    return TensorInfo("x", np.dtype(dtype), shape, scale, zero_point)


@pytest.mark.parametrize(
    ("info", "options", "shape"),
    [
        (None, {}, (1, 3, 40, 60)),
        (None, {"size": 8, "layout": "NHWC", "channels": "grey"}, (1, 8, 8, 1)),
        (declared(1, 3, 8, 9), {}, (1, 3, 8, 9)),
        (declared("n", 8, 9, 3), {}, (1, 8, 9, 3)),
        (declared(4, 1, 8, 9), {}, (1, 1, 8, 9)),
        (declared("n", "c", "h", "w"), {"size": (8, 9)}, (1, 3, 8, 9)),
        (declared("n", 3, 20, "w"), {}, (1, 3, 20, 30)),
        (declared("n", "h", "w", 3), {"size": (None, 30)}, (1, 20, 30, 3)),
        (declared(3, "h", "w"), {}, (3, 40, 60)),
        (declared(8, 9, 3), {}, (8, 9, 3)),
        (declared(1, 28, 28), {}, (1, 28, 28)),
        (declared("n", 28, 28), {}, (1, 28, 28)),
        (declared(1, 3, 9, 3), {"layout": "nhwc"}, (1, 3, 9, 3)),
    ],
)
def test_the_shape_follows_the_model(info, options, shape):
    array = image.prepare(SCENE, info, **options).array
    assert (array.shape, array.dtype, array.flags.c_contiguous) == (shape, np.float32, True)


def test_each_layout_holds_the_same_pixels():
    for layout, axes in ("nchw", (2, 0, 1)), ("chw", (2, 0, 1)), ("nhwc", (0, 1, 2)), ("hwc", (0, 1, 2)):
        assert_array_equal(image.prepare(SCENE, layout=layout, std=1).array.squeeze(), SCENE.transpose(axes))


@pytest.mark.parametrize(
    ("kind", "options", "expected"),
    [
        ({}, {}, [0, 100 / 255, 1]),
        ({"dtype": "float16"}, {"mean": 100}, [-100, 0, 155]),
        ({}, {"channels": "BGR", "mean": (5, 0, 10), "std": (2, 4, 5)}, [125, 25, -2]),
        ({}, {"channels": "grey", "std": 1}, [round(0.587 * 100 + 0.114 * 255)]),
        ({"dtype": "uint8"}, {}, [0, 100, 255]),
        ({"dtype": "int32"}, {}, [0, 100, 255]),
        ({"dtype": "uint8", "scale": 1 / 128, "zero_point": 128}, {"mean": 0, "std": 1}, [0, 100, 255]),
        ({"dtype": "int8", "scale": 1 / 255, "zero_point": -128}, {}, [-128, -28, 127]),
        ({"dtype": "int8", "scale": 1 / 255, "zero_point": -128}, {"std": 255}, [-128, -28, 127]),
        ({"dtype": "int8", "scale": 0.01, "zero_point": 3}, {"mean": 50, "std": 100}, [-47, 53, 127]),
        ({"dtype": "int16", "scale": 1 / 2550, "zero_point": 0}, {}, [0, 1000, 2550]),
    ],
)
def test_levels_become_the_numbers_that_the_input_holds(kind, options, expected):
    info = declared(1, "c", "h", "w", **kind)
    array = image.prepare(PIXEL, info, **options).array
    assert array.dtype == info.dtype
    assert_allclose(array.ravel(), expected, rtol=1e-6)


@pytest.mark.parametrize(("fit", "top"), [("letterbox", 5), ("pad", 0)])
def test_a_whole_picture_lies_on_the_fill(fit, top):
    expected = np.full((30, 30, 3), (1, 2, 3))
    expected[top : top + 20] = Image.fromarray(SCENE).resize((30, 20), Image.Resampling.BICUBIC)
    prepared = image.prepare(SCENE, size=30, fit=fit, fill=(1, 2, 3), resample="bicubic", layout="hwc", std=1)
    assert_array_equal(prepared.array, expected)


def test_a_crop_is_the_middle_of_the_resized_picture():
    resized = np.asarray(Image.fromarray(SCENE).resize((48, 32), Image.Resampling.BILINEAR))
    prepared = image.prepare(SCENE, size=28, fit="crop", crop_fraction=0.875, layout="hwc", std=1)
    assert_allclose(prepared.array, resized[2:30, 10:38], atol=1)


@pytest.mark.parametrize("fit", ["stretch", "crop", "letterbox", "pad"])
@pytest.mark.parametrize("sides", [(1, 1), (1, 5000), (5000, 1), (7, 13)])
def test_any_proportions_fit(fit, sides):
    array = image.prepare(np.full(sides, 9, np.uint8), size=(224, 100), fit=fit, fill=9, std=1).array
    assert_array_equal(array, np.full((1, 3, 224, 100), 9, np.float32), strict=True)


@pytest.mark.parametrize("region", [None, (50.2, 20, 999, 180)])
@pytest.mark.parametrize("size", [(400, 400), (150, 500)])
@pytest.mark.parametrize("fit", ["stretch", "crop", "letterbox", "pad"])
def test_a_box_goes_back_to_the_picture_as_it_is_shown(fit, size, region):
    shown, exif = np.zeros((200, 300), np.uint8), Image.Exif()
    shown[80:110, 120:190], exif[0x0112] = 255, 6
    file = saved(Image.fromarray(np.rot90(shown)), "PNG", exif=exif)
    prepared = image.prepare(file, size=size, fit=fit, region=region, fill=0)
    rows, columns = np.nonzero(prepared.array[0, 0] > 0.5)
    found = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
    assert prepared.picture.size == (300, 200)
    assert_allclose(prepared.boxes_back([[found]]), [[[120, 80, 190, 110]]], atol=0.7)
    assert_allclose(prepared.boxes_back(found / (size[::-1] * 2), normalized=True), prepared.boxes_back(found))


def test_boxes_are_clipped_and_points_are_not():
    prepared = image.prepare(SCENE, size=30, fit="letterbox")
    assert_array_equal(prepared.boxes_back([0, 0, 30, 30]), [0, 0, 60, 40])
    assert_array_equal(prepared.points_back([[0, 0]]), [[0, -10]])
    assert prepared.boxes_back([]).shape == (0, 4)
    with pytest.raises(InputError, match="4 numbers on their last axis"):
        prepared.boxes_back(np.zeros((2, 6)))


@pytest.mark.parametrize(
    ("info", "options", "message"),
    [
        ((224, 224), {}, "one of `session.inputs`"),
        (declared(1, 784), {}, r"float32\[1, 784\], which is not a picture"),
        (declared(1, 4, 8, 8), {}, "not a picture of 1 or 3 channels"),
        (declared(1, 3, 8, 8), {"layout": "nhwc"}, "channels in nhwc"),
        (declared(1, 3, 8, 3), {}, "may be nchw or nhwc"),
        (declared(1, 3, 8, 8), {"size": 9}, "fixes the height at 8"),
        (declared(1, 3, 10**6, 10**6), {}, "too large"),
        (declared(1, 1, 8, 8), {"channels": "rgb"}, "the model takes 1"),
        (declared(1, 1, 8, 8), {"mean": (1, 2, 3)}, "mean must be one number, not"),
        (declared(1, 3, 8, 8, dtype=bool), {}, "bool"),
        (None, {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}, "multiply them by 255"),
        (None, {"std": 0}, "above 0"),
        (None, {"mean": float("nan")}, "mean must be one number or 3"),
        (None, {"size": (0, 4)}, "size must be"),
        (None, {"size": "224"}, "size must be"),
        (None, {"fit": "cover"}, "unknown fit 'cover'; choose from stretch"),
        (None, {"crop_fraction": 0.9}, "needs the fit 'crop'"),
        (None, {"crop_fraction": 256, "fit": "crop"}, "from 0.01 to 1"),
        (None, {"fill": 300}, "levels from 0 to 255"),
        (None, {"region": (70, 0, 90, 10)}, "holds no pixel"),
    ],
)
def test_a_mistake_is_refused_by_name(info, options, message):
    with pytest.raises(InputError, match=message):
        image.prepare(SCENE, info, **options)


def test_each_trained_model_gets_the_array_that_its_manifest_describes(models):
    for entry in json.loads((models / "manifest.json").read_text("utf-8")):
        [given, *_] = entry.get("inputs", [{}])
        if (recipe := given.get("picture")) and recipe["image"] == "astronaut.png":
            [info] = Session(models.parent / entry["file"]).inputs
            size = given["shape"][2:] if recipe["layout"] == "NCHW" else given["shape"][1:3]
            options = {"channels": recipe["channel_order"], "mean": recipe["mean"], "std": recipe["std"]}
            array = image.prepare(models.parent / "images" / recipe["image"], info, size=size, **options).array
            [expected] = pictures(models, entry["file"].removeprefix("models/")).values()
            assert_allclose(array, expected, atol=1e-6, strict=True, err_msg=entry["file"])


def test_pillow_is_not_imported_until_a_picture_is_read():
    script = "import sys, lanewise; lanewise.image.prepare; sys.exit('PIL' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
