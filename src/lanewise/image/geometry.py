"""Where a picture lands in a model's input. Sizes and places are (x, y), as in Pillow."""

from dataclasses import dataclass
from typing import TypeAlias

from lanewise.errors import InputError

FITS = ("stretch", "crop", "letterbox", "pad")
MOST_PIXELS = 2**28

Pair: TypeAlias = tuple[int, int]


@dataclass(frozen=True)
class Framing:
    """A picture of size `original` is scaled to `scaled`, with its corner at `corner` on a `canvas`.

    It may stick out of the canvas, or leave part of it bare.
    """

    original: Pair
    scaled: Pair
    corner: Pair
    canvas: Pair

    @property
    def visible(self) -> Pair:
        """The size of the part that lies on the canvas."""
        return min(self.scaled[0], self.canvas[0]), min(self.scaled[1], self.canvas[1])

    @property
    def source(self) -> tuple[float, float, float, float]:
        """That part as a box in the original picture."""
        (width, height), (across, down) = self.original, self.scaled
        left, top = max(-self.corner[0], 0), max(-self.corner[1], 0)
        right, bottom = left + self.visible[0], top + self.visible[1]
        return left * width / across, top * height / down, right * width / across, bottom * height / down


def canvas_for(original: Pair, width: int | None, height: int | None) -> Pair:
    """A side that is open follows the other in the picture's proportions."""
    scale = width / original[0] if width else height / original[1] if height else 1
    across, down = _scaled(original, scale)
    width, height = width or across, height or down
    if width * height > MOST_PIXELS:
        raise InputError(f"an input of {height}x{width} pixels is too large; the most is {MOST_PIXELS}")
    return width, height


def frame(original: Pair, canvas: Pair, fit: str, crop_fraction: float) -> Framing:
    scales = canvas[0] / original[0], canvas[1] / original[1]
    if fit == "stretch":
        return Framing(original, canvas, (0, 0), canvas)
    if fit == "crop":
        # Rounded as torchvision's Resize and CenterCrop do, which most classifiers were trained behind.
        tight = scales.index(max(scales))
        side = int(canvas[tight] / crop_fraction)
        across, down = (length * side // original[tight] for length in original)
        return Framing(
            original, (across, down), (round((canvas[0] - across) / 2), round((canvas[1] - down) / 2)), canvas
        )
    across, down = _scaled(original, min(scales))
    corner = ((canvas[0] - across) // 2, (canvas[1] - down) // 2) if fit == "letterbox" else (0, 0)
    return Framing(original, (across, down), corner, canvas)


def _scaled(size: Pair, scale: float) -> Pair:
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)
