"""How large a photo may be: our own limits, and the one that the caller gave Pillow."""

import math
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import BinaryIO

from PIL import Image

from camo_space.errors import CamoSpaceError

# The largest phone sensors give 199.8 million pixels.
MAX_PIXELS = 200_000_000
# libpng writes no wider mask.
MAX_SIDE = 1_000_000
MAX_FILE_BYTES = 2**31
PILLOW_DEFAULT = 2**30 // 4 // 3
# Twice ours, since Pillow allows AVIF half of its limit.
_LIFTED = 2 * MAX_PIXELS

_lifting = threading.RLock()


def check_size(size: tuple[int, ...], name: str) -> None:
    if 0 in size:
        raise CamoSpaceError(f"{name} has no pixels; expected at least 1 x 1.")
    if math.prod(size) > pixel_limit():
        raise too_many_pixels(name)
    if max(size) > MAX_SIDE:
        raise CamoSpaceError(f"{name} has a side of {max(size):,} pixels; the limit is {MAX_SIDE:,}. Cut it in parts.")


def pixel_limit() -> int:
    callers = Image.MAX_IMAGE_PIXELS
    return MAX_PIXELS if callers in (None, PILLOW_DEFAULT) else int(min(callers, MAX_PIXELS))


def too_many_pixels(name: str) -> CamoSpaceError:
    if (limit := pixel_limit()) < MAX_PIXELS:
        return CamoSpaceError(
            f"{name} has more pixels than the limit of {limit:,} that this program set in PIL.Image.MAX_IMAGE_PIXELS. "
            "Reduce it, or raise that limit."
        )
    return CamoSpaceError(f"{name} has more pixels than the limit of {MAX_PIXELS // 10**6} megapixels. Reduce it.")


def open_header(file: BinaryIO, formats: tuple[str, ...]) -> Image.Image:
    with _default_lifted():
        return Image.open(file, formats=formats)


def decoding_allowed(image: Image.Image) -> AbstractContextManager[None]:
    """Some of Pillow's readers check again as they decode. Other threads wait for that only where it would fail."""
    checks_again = image.format in ("AVIF", "GIF", "TIFF") and 2 * image.width * image.height > PILLOW_DEFAULT
    return _default_lifted() if checks_again else nullcontext()


@contextmanager
def _default_lifted() -> Iterator[None]:
    """Pillow's default is below our limit, and only a global sets it. A value that the caller chose is left alone."""
    with _lifting:
        if lifted := Image.MAX_IMAGE_PIXELS == PILLOW_DEFAULT:
            Image.MAX_IMAGE_PIXELS = _LIFTED
        try:
            yield
        finally:
            if lifted and Image.MAX_IMAGE_PIXELS == _LIFTED:
                Image.MAX_IMAGE_PIXELS = PILLOW_DEFAULT
