"""The public functions. Pillow is imported when one of them is first called."""

from __future__ import annotations

import os
from collections.abc import Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from lanewise.errors import InputError
from lanewise.formats.model import TensorInfo
from lanewise.graph.arrays import FLOAT32, Array
from lanewise.image.geometry import FITS, Framing, Pair, canvas_for, frame
from lanewise.image.layouts import LAYOUTS, Layout, layout_of
from lanewise.image.levels import colour, level_table, numbers

if TYPE_CHECKING:
    from PIL.Image import Image

Picture: TypeAlias = "str | os.PathLike[str] | bytes | Image | ArrayLike"
Size: TypeAlias = int | tuple[int | None, int | None]

CHANNELS = {"rgb": (0, 1, 2), "bgr": (2, 1, 0), "grey": (0,)}
FILTERS = ("bilinear", "bicubic", "lanczos", "box", "nearest")


class Prepared:
    """`array` is for the model. `picture` is what `load` gave, which is where boxes and points go back to."""

    def __init__(self, array: Array, picture: Image, framing: Framing, origin: Pair) -> None:
        self.array, self.picture = array, picture
        self._framing, self._origin = framing, origin

    def points_back(self, points: ArrayLike, *, normalized: bool = False) -> Array:
        """From [..., 2] of (x, y) in the input's pixels, or as fractions of its sides if `normalized`."""
        framing, places = self._framing, _coordinates("points", points, 2)
        on_canvas = places * framing.canvas if normalized else places
        in_picture: Array = (on_canvas - framing.corner) * framing.original / framing.scaled + self._origin
        return in_picture.astype(FLOAT32)

    def boxes_back(self, boxes: ArrayLike, *, normalized: bool = False) -> Array:
        """The same for [..., 4] of (left, top, right, bottom). The results are clipped to the picture."""
        edges = _coordinates("boxes", boxes, 4)
        corners = self.points_back(edges.reshape(-1, 2), normalized=normalized)
        return corners.clip(0, np.array(self.picture.size, FLOAT32)).reshape(edges.shape)


def load(picture: Picture, *, background: ArrayLike = 255) -> Image:
    """The picture as a viewer shows it: upright, in 8-bit sRGB, and over `background` where it is transparent."""
    from lanewise.image.colours import to_srgb
    from lanewise.image.decoding import decode

    behind = colour("background", background)
    return to_srgb(decode(picture), behind)


def prepare(
    picture: Picture,
    input: TensorInfo | None = None,
    *,
    size: Size | None = None,
    fit: str = "stretch",
    crop_fraction: float = 1.0,
    fill: ArrayLike = 114,
    resample: str = "bilinear",
    region: Sequence[float] | None = None,
    channels: str | None = None,
    layout: str | None = None,
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
) -> Prepared:
    """A batch of one picture, with the size, layout and type that `input`, one of `session.inputs`, declares.

    `size` is (height, width), for the sides that the model leaves open. `fit` is "stretch", "crop" (the middle
    `crop_fraction`), "letterbox" (centred on `fill`) or "pad" (at the top left of `fill`). `region` is the
    (left, top, right, bottom) to use. `channels` is "rgb", "bgr" or "grey".

    Each level from 0 to 255 becomes (level - mean) / std, quantised if the input is. With neither given, a float
    input gets 0 to 1, and an 8-bit one gets the levels themselves.
    """
    info = TensorInfo("picture", FLOAT32, None) if input is None else input
    if not isinstance(info, TensorInfo):
        raise InputError(f"expected one of `session.inputs`, got {input!r}; a size goes in `size=`")
    fit, resample = _choice("fit", fit, FITS), _choice("resample", resample, FILTERS)
    if not (isinstance(crop_fraction, Real) and 0.01 <= crop_fraction <= 1):
        raise InputError(f"crop_fraction must be from 0.01 to 1, not {crop_fraction!r}")
    if crop_fraction != 1 and fit != "crop":
        raise InputError(f"crop_fraction needs the fit 'crop', not {fit!r}")
    wanted = layout_of(info, layout and _choice("layout", layout, LAYOUTS))
    order = _channel_order(wanted, channels)
    table, sides, bare = level_table(info, mean, std, len(order)), _sides(wanted, size), colour("fill", fill)

    shown = load(picture)
    box = _region(shown, region)
    part = shown if region is None else shown.crop(box)
    framing = frame(part.size, canvas_for(part.size, *sides), fit, crop_fraction)
    canvas = _draw(part, framing, resample, bare)
    pixels = np.atleast_3d(np.asarray(canvas.convert("L") if len(order) == 1 else canvas))
    planes = np.stack([levels.take(pixels[..., channel]) for levels, channel in zip(table, order, strict=True)])
    return Prepared(np.ascontiguousarray(wanted.arrange(planes)), shown, framing, box[:2])


def _draw(picture: Image, framing: Framing, resample: str, fill: tuple[int, ...]) -> Image:
    from PIL.Image import Resampling, new

    canvas = new("RGB", framing.canvas, fill)
    left, top = framing.corner
    canvas.paste(
        picture.resize(framing.visible, Resampling[resample.upper()], framing.source), (max(left, 0), max(top, 0))
    )
    return canvas


def _choice(name: str, value: object, options: Sequence[str]) -> str:
    if not isinstance(value, str) or value.lower() not in options:
        raise InputError(f"unknown {name} {value!r}; choose from {', '.join(options)}")
    return value.lower()


def _channel_order(wanted: Layout, channels: str | None) -> tuple[int, ...]:
    order = CHANNELS[_choice("channels", channels or ("grey" if wanted.channels == 1 else "rgb"), list(CHANNELS))]
    if wanted.channels not in (None, len(order)):
        raise InputError(f"{channels!r} has {len(order)} channels, and the model takes {wanted.channels}")
    return order


def _sides(wanted: Layout, size: Size | None) -> tuple[int | None, int | None]:
    """The width and the height, each None if neither the model nor `size` fixes it."""
    given = tuple(size) if isinstance(size, Sequence | np.ndarray) else (size, size)
    if len(given) != 2 or not all(side is None or (isinstance(side, Integral) and side > 0) for side in given):
        raise InputError(f"size must be a positive whole number, or two as (height, width), not {size!r}")
    height, width = (side and int(side) for side in given)
    for name, asked, declared in ("height", height, wanted.height), ("width", width, wanted.width):
        if asked and declared and asked != declared:
            raise InputError(f"the model fixes the {name} at {declared}, so it cannot be {asked}")
    return wanted.width or width, wanted.height or height


def _region(picture: Image, region: Sequence[float] | None) -> tuple[int, int, int, int]:
    """In whole pixels, and inside the picture."""
    if region is None:
        return 0, 0, *picture.size
    left, top, right, bottom = map(round, numbers("region", region, 4).clip(0, picture.size * 2))
    if left >= right or top >= bottom:
        raise InputError(
            f"the region {region} holds no pixel of a picture {picture.width} wide and {picture.height} high"
        )
    return left, top, right, bottom


def _coordinates(name: str, value: ArrayLike, count: int) -> Array:
    try:
        array = np.asarray(value, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} are not an array of numbers: {error}") from error
    if array.shape == (0,):
        return array.reshape(0, count)
    if array.shape[-1:] != (count,):
        raise InputError(f"{name} must have {count} numbers on their last axis, not the shape {list(array.shape)}")
    return array
