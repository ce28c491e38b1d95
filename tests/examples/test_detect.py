import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from PIL import Image

from support.net import Net, Open

SCRIPT = Path(__file__).parents[2] / "examples" / "detect.py"


def detect(folder, *arguments):
    """Each caption, with its box."""
    printed = subprocess.check_output([sys.executable, SCRIPT, *arguments], cwd=folder, text=True)
    found = (line.split(" at ") for line in printed.splitlines()[:-1])
    return [(caption, json.loads(box)) for caption, box in found]


def test_yolox_finds_the_cat_in_a_photo_that_is_stored_on_its_side(models, tmp_path):
    wide, exif = Image.new("RGB", (1000, 400), "grey"), Image.Exif()
    with Image.open(models.parent / "images" / "chelsea.png") as cat:
        wide.paste(cat, (500, 50))
    exif[0x0112] = 6
    wide.rotate(90, expand=True).save(tmp_path / "photo.jpg", exif=exif)
    (tmp_path / "names.txt").write_text("other\n" * 15 + "cat\n")
    [(caption, box)] = detect(tmp_path, models / "onnx" / "yolox-nano.onnx", "photo.jpg", "--names", "names.txt")
    assert caption.startswith("cat: ")
    # The cat's head fills all but the right edge of its picture, which is 451 by 300.
    assert_allclose(box, [500, 50, 900, 350], atol=20)
    with Image.open(tmp_path / "boxes.png") as drawn:
        assert drawn.size == wide.size


def test_a_detector_that_resizes_for_itself_gets_the_whole_photo(tmp_path):
    net = Net()
    brightest = net.ReduceMax(net.input(3, Open("height", (1, 1)), Open("width", (1, 1))), [1, 2], keepdims=0)
    boxes, labels = net.Identity(np.float32([[1, 2, 99, 9]] * 3)), net.Identity([4, 5, 6])
    (tmp_path / "model.onnx").write_bytes(net.model(boxes, labels, brightest))
    Image.new("RGB", (30, 20), (0, 204, 51)).save(tmp_path / "photo.png")
    assert detect(tmp_path, "model.onnx", "photo.png") == [("class 5: 0.80", [1, 2, 30, 9])]
