"""Photos as people save them, turned into upright RGB."""

import hashlib
import io
import os
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

PhotoSource = str | os.PathLike[str] | bytes | Image.Image | np.ndarray

# Encoders see at most 1024 px, so a copy of about that size serves every pass.
WORKING_SIDE = 1024


@dataclass(frozen=True, eq=False)
class Photo:
    """A decoded photo. Sizes and coordinates are those that a viewer shows."""

    name: str
    size: tuple[int, int]
    """Width and height at full size."""
    digest: str
    """Identifies the content, for caches."""
    working: Image.Image = field(repr=False)
    """Upright RGB; reduced when the photo is much larger than `WORKING_SIDE`."""
    captured_at: datetime | None = None

    def full(self) -> Image.Image:
        """Upright RGB at full size."""
        return self.working


def load_photo(source: "PhotoSource | Photo", *, name: str | None = None) -> Photo:
    """Read a path, encoded bytes, a PIL image or an H x W (x C) array."""
    if isinstance(source, Photo):
        return source
    if isinstance(source, np.ndarray):
        source = Image.fromarray(source)
    if isinstance(source, Image.Image):
        image = ImageOps.exif_transpose(source).convert("RGB")
        return Photo(name or "the image", image.size, hashlib.sha256(image.tobytes()).hexdigest(), image)
    data = source if isinstance(source, bytes) else Path(source).read_bytes()
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")
    name = name or ("the photo" if isinstance(source, bytes) else Path(source).name)
    return Photo(name, image.size, hashlib.sha256(data).hexdigest(), image)
