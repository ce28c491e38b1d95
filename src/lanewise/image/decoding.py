"""From a path, a file's bytes or an array to a Pillow image that is decoded and upright."""

import io
import os
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from lanewise.errors import InputError
from lanewise.graph.arrays import Array

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""By EXIF orientation. `ImageOps.exif_transpose` also rewrites the other tags, and fails on a malformed one."""
_WHITE_IS_ZERO = 0


def decode(source: object) -> Image.Image:
    """An image that is given is left as it was. The result may be that same image."""
    if isinstance(source, str | os.PathLike):
        return _refusing(repr(os.fspath(source)), Path(source))
    if isinstance(source, bytes | bytearray | memoryview):
        return _refusing("the picture's bytes", io.BytesIO(source))
    if isinstance(source, Image.Image):
        return _refusing("the picture", source)
    if not hasattr(source, "__array__"):
        raise InputError(
            f"expected a picture's path, its bytes, a PIL image or an array, got {type(source).__name__}"
        )
    return _from_array(np.asarray(source))


def to_bytes(levels: Array, white: int) -> Array:
    """Levels from 0 to `white` as levels from 0 to 255."""
    with np.errstate(all="ignore"):
        scaled: Array = np.rint(np.multiply(levels, 255 / white, dtype=np.float32))
    if not (scaled.min() >= 0 and scaled.max() <= 255):
        found = f"{levels.min():g} to {levels.max():g}"
        raise InputError(f"a picture of {levels.dtype} must hold levels from 0 to {white}, and this holds {found}")
    return scaled.astype(np.uint8)


def _refusing(label: str, source: Path | IO[bytes] | Image.Image) -> Image.Image:
    try:
        return _upright(source) if isinstance(source, Image.Image) else _from_file(source)
    except UnidentifiedImageError as error:
        raise InputError(f"cannot read {label}: it is not a picture in a format that Pillow knows") from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning, MemoryError) as error:
        raise InputError(f"cannot read {label}: it is too large. {error}") from error
    except InputError as error:
        raise InputError(f"cannot read {label}: {error}") from error
    except Exception as error:  # Pillow's decoders raise almost any type.
        cause = getattr(error, "strerror", None) or f"it is damaged ({error})"
        raise InputError(f"cannot read {label}: {cause}") from error


def _from_file(file: Path | IO[bytes]) -> Image.Image:
    with Image.open(file) as picture:
        if picture.format == "EPS":
            raise InputError("it is PostScript, which is a program and not a picture")
        if picture.info.get("default_image"):
            picture.seek(1)  # An animated PNG may hold a still that only older viewers show.
        if picture.format == "PNG" and "transparency" in picture.info:
            picture.info["transparency"] = _decoded_key(picture.info["transparency"], picture.tile[0].args)
        return _upright(picture)


def _decoded_key(key: tuple[int, ...] | int, stored_as: object) -> tuple[int, ...] | int:
    """Pillow brings these pixels to 8 bits, and leaves the transparent colour as it is stored."""
    if stored_as == "RGB;16B" and isinstance(key, tuple):
        return tuple(level >> 8 for level in key)
    return key * {"L;2": 85, "L;4": 17}.get(str(stored_as), 1)


def _upright(picture: Image.Image) -> Image.Image:
    picture.load()
    if not picture.width or not picture.height:
        raise InputError("it has no pixels")
    turn = _TURNS.get(_orientation(picture))
    if picture.mode == "F" or picture.mode.startswith("I"):
        picture = _from_deep_grey(picture)
    return picture if turn is None else picture.transpose(turn)


def _orientation(picture: Image.Image) -> int:
    """A viewer shows a picture whose EXIF block is damaged as it is stored."""
    try:
        return int(picture.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:
        return 1


def _from_deep_grey(picture: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which leaves such a picture white."""
    tags, levels = getattr(picture, "tag_v2", {}), np.asarray(picture)
    bits = 12 if tags.get(ExifTags.Base.BitsPerSample) == (12,) else 16
    grey = to_bytes(levels, 1 if picture.mode == "F" else 2**bits - 1)
    if tags.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO:
        grey = 255 - grey
    result = Image.fromarray(grey)
    if "transparency" in picture.info:
        result.putalpha(Image.fromarray(levels != picture.info["transparency"]))
    result.info["icc_profile"] = picture.info.get("icc_profile")
    return result


def _from_array(array: Array) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)):
        raise InputError(f"a picture is [height, width] or [height, width, 1 to 4], not {list(array.shape)}")
    if array.dtype.kind not in "biuf":
        raise InputError(f"a picture holds numbers, not {array.dtype}")
    if array.dtype != np.uint8:
        array = to_bytes(array, 1 if array.dtype.kind in "bf" else 65535 if array.dtype.name == "uint16" else 255)
    return Image.fromarray(array)
