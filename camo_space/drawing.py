"""Pictures of results."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps

from camo_space.images import Photo


def preview(photo: Photo, max_side: int) -> Image.Image:
    """The photo, no larger than `max_side`."""
    image = photo.working
    return ImageOps.contain(image, (max_side, max_side)) if max(image.size) > max_side else image


def overlay(image: Image.Image, owners: np.ndarray, labels: Sequence[str | None]) -> Image.Image:
    """Tint each object. `owners` holds each pixel's object number, from 1."""
    return Image.composite(Image.new("RGB", image.size, "magenta"), image, Image.fromarray((owners > 0) * np.uint8(110)))


def cutout(image: Image.Image, mask: np.ndarray) -> Image.Image:
    cut = image.convert("RGBA")
    cut.putalpha(Image.fromarray(mask))
    return cut
