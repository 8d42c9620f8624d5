"""Colours as a viewer shows them: through the photo's ICC profile, to sRGB."""

import functools
import io
import itertools

import numpy as np
from PIL import Image, ImageCms

# The many sRGB profiles in use differ from each other by up to this many levels.
SAME_COLOUR = 3
_MODES = {"RGB ": ("RGB", "RGBA", "P", "PA"), "GRAY": ("L", "LA"), "CMYK": ("CMYK",)}


def in_srgb(picture: Image.Image, profile: object) -> Image.Image:
    """RGB, or RGBA if the picture has transparency. A profile that is damaged or for another mode is passed over."""
    mode = "RGBA" if picture.has_transparency_data else "RGB"
    transform = _transform(profile, picture.mode) if isinstance(profile, bytes) else None
    if transform is None:
        return _converted(picture, mode)
    colours = transform.apply(_converted(picture, transform.input_mode))
    if mode == "RGBA":
        colours.putalpha(_converted(picture, mode).getchannel("A"))
    return colours


def _converted(picture: Image.Image, mode: str) -> Image.Image:
    return picture if picture.mode == mode else picture.convert(mode)


@functools.lru_cache(maxsize=4)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if it would change nothing. Profiles are told by what they do, since their names may say anything."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if mode not in (modes := _MODES.get(source.profile.xcolor_space, ())):
            return None
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), modes[0], "RGB")
    except (OSError, ValueError, ImageCms.PyCMSError):
        return None
    swatches = Image.fromarray(np.array([list(itertools.product((40, 100, 160, 220), repeat=3))], np.uint8))
    swatches = swatches.convert(modes[0])
    change = np.asarray(transform.apply(swatches), int) - np.asarray(swatches.convert("RGB"))
    return transform if np.abs(change).max() > SAME_COLOUR else None
