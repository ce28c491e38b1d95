"""From any of Pillow's modes to the opaque sRGB that a screen shows."""

import io
from functools import lru_cache

from PIL import Image, ImageCms

_STRAIGHT_ALPHA = {"La": "LA", "RGBa": "RGBA"}
_PROFILED_AS = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK", "LAB": "LAB"}
"""Every other mode holds RGB."""


def to_srgb(picture: Image.Image, background: tuple[int, ...]) -> Image.Image:
    """A new image with no metadata, so that nothing is applied to it a second time."""
    profile, mode = picture.info.get("icc_profile"), _PROFILED_AS.get(picture.mode, "RGB")
    alpha = None
    if picture.has_transparency_data:
        picture = picture.convert(_STRAIGHT_ALPHA.get(picture.mode, "RGBA"))
        alpha = picture.getchannel("A")
    transform = _transform(profile, mode) if isinstance(profile, bytes) else None
    shown = transform.apply(picture.convert(mode)) if transform else picture.convert("RGB")
    if alpha:
        shown = Image.composite(shown, Image.new("RGB", shown.size, background), alpha)
    shown.info = {}
    return shown


@lru_cache(maxsize=8)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for sRGB itself, and for a profile that is damaged or for other channels, which viewers ignore."""
    try:
        opened = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if (opened.profile.profile_description or "").startswith("sRGB IEC61966"):
            return None
        # LittleCMS keeps the last pixel in a transform unless told not to, and threads share this one.
        return ImageCms.buildTransform(
            opened, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (OSError, ImageCms.PyCMSError):
        return None
