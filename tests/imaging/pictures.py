"""A small picture of four colours, and ways to save and compare it."""

import io

import numpy as np
import tifffile
from PIL import Image

COLOURS = np.array([[(250, 20, 20), (20, 200, 20)], [(20, 20, 230), (240, 240, 30)]], np.uint8)
PIXELS = COLOURS.repeat(24, 0).repeat(32, 1)
PICTURE = Image.fromarray(PIXELS)
GREY = np.asarray(PICTURE.convert("L"))


def encoded(image, format, **settings):
    file = io.BytesIO()
    image.save(file, format, **settings)
    return file.getvalue()


def tiff(*pages, **settings):
    """Each page is an array and how to write it."""
    file = io.BytesIO()
    with tifffile.TiffWriter(file, **settings) as writer:
        for pixels, how in pages:
            writer.write(pixels, metadata=None, **how)
    return file.getvalue()


def difference(image, expected):
    expected = np.asarray(expected)
    assert (image.mode, image.size) == ("RGB", expected.shape[1::-1])
    return np.abs(np.asarray(image).astype(int) - np.atleast_3d(expected)).mean()
