"""`lanewise.image.load` gives what a viewer shows."""

import io
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from lanewise import InputError, image
from support.pictures import (
    SRGB_PRIMARIES,
    grey_inks_profile,
    linear_grey_profile,
    linear_rgb_profile,
    png,
    saved,
    words,
)

SCENE = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
RED, BLUE, WHITE, BLACK = (255, 0, 0), (0, 0, 255), (255, 255, 255), (0, 0, 0)
HALF_LIGHT = 188
"""128 / 255 of the light, in sRGB."""


def grey(*levels):
    return [(level,) * 3 for level in levels]


def row(mode, *pixels, palette=None):
    picture = Image.new(mode, (len(pixels), 1))
    for x, pixel in enumerate(pixels):
        picture.putpixel((x, 0), pixel)
    if palette:
        picture.putpalette(palette)
    return picture


def paletted():
    return row("P", 0, 1, palette=[*RED, *BLUE])


def animated(format, **options):
    return saved(row("RGB", RED), format, save_all=True, append_images=[row("RGB", BLUE)], **options)


SHOWN = {
    "grey": (saved(row("L", 0, 77), "PNG"), grey(0, 77)),
    "1 bit": (saved(row("1", 0, 1), "TIFF"), grey(0, 255)),
    "1 bit with a clear level": (png([b"\x40"], 2, 1, 0, tRNS=words(0)), grey(255, 255)),
    "4 bits with a clear level": (png([b"\x12"], 2, 4, 0, tRNS=words(1)), grey(255, 34)),
    "2 bits with a clear level": (png([b"\x60"], 2, 2, 0, tRNS=words(1)), grey(255, 170)),
    "palette": (saved(paletted(), "BMP"), [RED, BLUE]),
    "palette with a clear entry": (saved(paletted(), "GIF", transparency=0), [WHITE, BLUE]),
    "palette with alphas": (saved(paletted(), "PNG", transparency=b"\x80\xff"), [(255, 127, 127), BLUE]),
    "alpha": (saved(row("RGBA", (*RED, 0), (*BLACK, 51)), "PNG"), grey(255, 204)),
    "grey with alpha": (saved(row("LA", (9, 0), (0, 51)), "PNG"), grey(255, 204)),
    "premultiplied": (row("RGBa", (51, 0, 0, 51)), [(255, 204, 204)]),
    "premultiplied grey": (row("La", (51, 51), (0, 51)), grey(255, 204)),
    "a clear colour": (saved(row("RGB", RED, BLUE), "PNG", transparency=RED), [WHITE, BLUE]),
    "CMYK JPEG": (saved(row("CMYK", (0, 255, 255, 0)), "JPEG", quality=100), [RED]),
    "CMYK TIFF": (saved(row("CMYK", (255, 255, 0, 0), (0, 0, 0, 255)), "TIFF"), [BLUE, BLACK]),
    "YCbCr": (row("YCbCr", (77, 128, 128)), grey(77)),
    "Lab": (saved(row("LAB", (128, 128, 128)), "TIFF"), grey(119)),
    "16-bit grey": (png([words(200, 25700, 65535)], 3, 16, 0), grey(1, 100, 255)),
    "16-bit grey with a clear level": (png([words(25700, 25701)], 2, 16, 0, tRNS=words(25700)), grey(255, 100)),
    "16-bit grey with alpha": (png([words(0, 13107)], 1, 16, 4), grey(204)),
    "16-bit colour": (png([words(65535, 25700, 0)], 1, 16, 2), [(255, 100, 0)]),
    "16-bit clear colour": (png([words(256, 512, 0, 0, 0, 0)], 2, 16, 2, tRNS=words(256, 512, 0)), [WHITE, BLACK]),
    "16-bit big-endian TIFF": (saved(row("I;16B", 25700), "TIFF"), grey(100)),
    "16-bit negative TIFF": (
        saved(row("I;16", 25700), "TIFF").replace(b"\6\1\3\0\1\0\0\0\1", b"\6\1\3\0\1\0\0\0\0"),
        grey(155),
    ),
    "10-bit PGM": (b"P5 2 1 1023\n" + words(1023, 401), grey(255, 100)),
    "float TIFF": (saved(row("F", 0.2, 1.0), "TIFF"), grey(51, 255)),
    "animated GIF": (animated("GIF"), [RED]),
    "animated WebP": (animated("WEBP", lossless=True), [RED]),
    "animated PNG": (animated("PNG"), [RED]),
    "animated PNG with a still": (animated("PNG", default_image=True), [BLUE]),
    "pages": (animated("TIFF"), [RED]),
    "grey profile": (saved(row("L", 128), "PNG", icc_profile=linear_grey_profile()), grey(HALF_LIGHT)),
    "16-bit grey profile": (saved(row("I;16", 32896), "PNG", icc_profile=linear_grey_profile()), grey(HALF_LIGHT)),
    "profile and alpha": (
        saved(row("RGBA", (128, 0, 0, 255), (9, 9, 9, 0)), "PNG", icc_profile=linear_rgb_profile()),
        [(HALF_LIGHT, 0, 0), WHITE],
    ),
    "palette and profile": (
        saved(paletted(), "PNG", icc_profile=linear_rgb_profile(SRGB_PRIMARIES[::-1])),
        [BLUE, RED],
    ),
    "CMYK profile": (saved(row("CMYK", (255, 200, 0, 0)), "TIFF", icc_profile=grey_inks_profile()), grey(119)),
    "damaged profile": (saved(row("L", 128), "PNG", icc_profile=linear_grey_profile()[:99]), grey(128)),
    "profile for other channels": (saved(row("RGB", RED), "PNG", icc_profile=linear_grey_profile()), [RED]),
    "damaged EXIF": (saved(row("RGB", RED, BLUE), "PNG", exif=b"Exif\0\0nonsense"), [RED, BLUE]),
    "bool array": (np.array([[False, True]]), grey(0, 255)),
    "float array": (np.array([[[0.2]]]), grey(51)),
    "uint16 array": (np.array([[[65535, 25700, 0]]], ">u2"), [(255, 100, 0)]),
    "int64 array with alpha": (np.array([[[0, 0, 0, 51]]]), grey(204)),
    "strided array": (np.array([[RED, BLUE]], np.uint8)[:, ::-1, ::-1], [RED, BLUE]),
}


@pytest.mark.parametrize(("source", "expected"), SHOWN.values(), ids=SHOWN)
def test_each_kind_of_picture_gives_what_a_viewer_shows(source, expected):
    shown = image.load(source)
    assert shown.mode == "RGB"
    assert_allclose(np.asarray(shown, int), [expected], atol=1)
    assert_array_equal(image.load(shown), shown)


def test_the_background_can_be_chosen():
    clear = row("RGBA", (9, 9, 9, 0))
    assert [image.load(clear, background=each).getpixel((0, 0)) for each in (0, BLUE)] == [BLACK, BLUE]


STORED = {
    1: SCENE,
    2: SCENE[:, ::-1],
    3: SCENE[::-1, ::-1],
    4: SCENE[::-1],
    5: SCENE.swapaxes(0, 1),
    6: np.rot90(SCENE),
    7: SCENE[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90(SCENE, -1),
}


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_a_picture_is_turned_upright_once(format, orientation, tmp_path):
    exif, path = Image.Exif(), tmp_path / "фото 1.PIC"
    exif[0x0112] = orientation
    exact = {"quality": 100, "subsampling": 0} if format == "JPEG" else {"lossless": True}
    path.write_bytes(saved(Image.fromarray(STORED[orientation]), format, exif=exif, **exact))
    with Image.open(path) as opened:
        for source in path, str(path), path.read_bytes(), opened, opened, image.load(path):
            assert_allclose(np.asarray(image.load(source), int), SCENE, atol=4 if format == "JPEG" else 0)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("absent.jpg", "cannot read 'absent.jpg': No such file"),
        (b"", "not a picture"),
        (b"<svg/>", "not a picture"),
        (saved(Image.fromarray(SCENE), "PNG")[:-40], "damaged"),
        (Image.open(io.BytesIO(saved(Image.fromarray(SCENE), "PNG")[:-40])), "damaged"),
        (png([b""], 100_000, 8, 2, height=100_000), "too large"),
        (saved(Image.fromarray(SCENE), "EPS"), "PostScript"),
        (Image.new("RGB", (0, 3)), "no pixels"),
        (saved(row("F", 7.0), "TIFF"), "levels from 0 to 1, and this holds 7 to 7"),
        (np.full((2, 2), np.nan), "holds nan"),
        (np.full((2, 2), -1), "levels from 0 to 255"),
        (np.zeros((3, 8, 8)), r"not \[3, 8, 8\]"),
        (np.array([["a"]]), "holds numbers"),
        (None, "got NoneType"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_shown_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        image.load(source)


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "TIFF", "WEBP", "BMP"])
def test_a_file_with_random_damage_is_shown_or_refused(format, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10_000)
    exif = Image.Exif()
    exif[0x0112] = 6
    whole = saved(
        Image.fromarray(SCENE).convert("P" if format == "PNG" else "RGB"),
        format,
        exif=exif,
        icc_profile=linear_rgb_profile(),
    )
    draw, outcomes = random.Random(0), set()
    for _ in range(200):
        damaged = bytearray(whole)
        for _ in range(3):
            damaged[draw.randrange(len(whole))] = draw.randrange(256)
        try:
            outcomes.add(image.load(damaged).mode)
        except InputError:
            outcomes.add("refused")
    assert "refused" in outcomes <= {"refused", "RGB"}
