"""What Pillow alone gets wrong in a PNG."""

import io

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from camo_space.imaging.levels import array_image

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_METADATA = (b"tEXt", b"zTXt", b"iTXt", b"iCCP")


def without_unreadable_metadata(data: bytes) -> bytes:
    """Pillow gives up on a photo whose text, such as Photoshop's history, is too long, or whose profile is damaged."""
    file, view = io.BytesIO(data), memoryview(data)
    stream, unreadable = PngImagePlugin.PngStream(file), set()
    kept, kept_from, end = [], 0, len(SIGNATURE)
    while (start := end) + 12 <= len(data):
        length, kind = int.from_bytes(view[start : start + 4]), data[start + 4 : start + 8]
        end = start + 12 + length
        if kind == b"IEND" or not kind.isalpha():
            break
        # One failure settles a kind, or a file of many such chunks would take minutes to inflate.
        if kind in _METADATA and kind not in unreadable:
            try:
                file.seek(start + 8)
                stream.crc(kind, stream.call(kind, start + 8, length))
            except (ValueError, SyntaxError, IndexError):
                unreadable.add(kind)
        if kind in unreadable:
            kept.append(view[kept_from:start])
            kept_from = end
    return b"".join([*kept, view[kept_from:]]) if kept else data


def deep_colour_image(data: bytes, name: str) -> Image.Image | None:
    """None unless this is 16-bit colour, of which Pillow keeps the high byte: 12-bit data would be nearly black."""
    if not data.startswith(SIGNATURE) or data[24] != 16 or data[25] == 0:
        return None
    pixels = cv2.imdecode(np.frombuffer(without_unreadable_metadata(data), np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        return None
    return array_image(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA), name)
