"""Draws a detector's boxes on a photo.

Usage: python examples/detect.py MODEL PHOTO [--output boxes.png] [--threshold 0.5] [--names FILE]

MODEL is an ONNX file: YOLOX, from the releases of github.com/Megvii-BaseDetection/YOLOX, or one of torchvision's
detectors, such as Faster R-CNN, exported with its picture size left open.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

import lanewise
from lanewise import image

YOLOX_STRIDES = 8, 16, 32
MOST_OVERLAP = 0.45


class Detection(NamedTuple):
    box: np.ndarray
    """Left, top, right and bottom, in the photo's pixels."""
    label: int
    score: float


def torchvision_detections(session: lanewise.Session, photo: Image.Image, threshold: float) -> list[Detection]:
    """The model resizes the photo and suppresses overlapping boxes itself, so its outputs differ in length."""
    [wanted] = session.inputs
    prepared = image.prepare(photo, wanted)
    boxes, labels, scores, *_ = session.run({wanted.name: prepared.array}).values()
    found = map(Detection, prepared.boxes_back(boxes), labels, scores)
    return [each for each in found if each.score > threshold]


def yolox_detections(session: lanewise.Session, photo: Image.Image, threshold: float) -> list[Detection]:
    """Each cell of three grids proposes a box: its centre, the logarithms of its sides, and its scores."""
    [wanted] = session.inputs
    prepared = image.prepare(photo, wanted, fit="pad", channels="bgr", std=1)
    height, width = prepared.array.shape[2:]
    [[rows]] = session.run({wanted.name: prepared.array}).values()
    cells = np.array([(x, y, step) for step in YOLOX_STRIDES for y, x in np.ndindex(height // step, width // step)])
    centres, sides = (rows[:, :2] + cells[:, :2]) * cells[:, 2:], np.exp(rows[:, 2:4]) * cells[:, 2:]
    boxes = prepared.boxes_back(np.hstack([centres - sides / 2, centres + sides / 2]))
    scores = rows[:, 4:5] * rows[:, 5:]
    found = (Detection(boxes[cell], label, scores[cell, label]) for cell, label in np.argwhere(scores > threshold))
    return list(without_repeats(sorted(found, key=lambda each: -each.score)))


def without_repeats(waiting: list[Detection]) -> Iterator[Detection]:
    while waiting:
        best, *others = waiting
        yield best
        waiting = [
            each for each in others if each.label != best.label or overlap(each.box, best.box) <= MOST_OVERLAP
        ]


def overlap(a: np.ndarray, b: np.ndarray) -> float:
    shared = (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0).prod()
    return shared and shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--output", type=Path, default=Path("boxes.png"))
    parser.add_argument("--threshold", type=float, default=0.5)
    parser.add_argument("--names", type=Path, help="a text file with the name of one class on each line")
    options = parser.parse_args()
    names = dict(enumerate(options.names.read_text("utf-8-sig").splitlines())) if options.names else {}

    session, photo = lanewise.Session(options.model), image.load(options.photo)
    detect = yolox_detections if len(session.outputs) == 1 else torchvision_detections
    detections, pen = detect(session, photo, options.threshold), ImageDraw.Draw(photo)
    for box, label, score in detections:
        caption, colour = (
            f"{names.get(label, f'class {label}')}: {score:.2f}",
            f"hsv({label * 47 % 360}, 90%, 100%)",
        )
        pen.rectangle(box.tolist(), outline=colour, width=3)
        pen.text((box[:2] + 5).tolist(), caption, colour, font_size=16, stroke_width=2, stroke_fill="black")
        print(f"{caption} at {box.round().astype(int).tolist()}")
    photo.save(options.output)
    print(f"Drew {len(detections)} in {options.output}")


if __name__ == "__main__":
    try:
        main()
    except (lanewise.LanewiseError, OSError, UnicodeError) as error:
        raise SystemExit(f"error: {error}") from error
