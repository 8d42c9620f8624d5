"""Crops chosen by a mask: around the object, or clear of it."""

import math

import numpy as np

from camo_space.imaging.views import Box

# Smaller crops are blurred past anything that a camera delivers.
EMPTY_CROP_SIDE = 250
# Outlines are a little tight, so a crop that is to hold nothing keeps this share of the photo away.
CLEARANCE = 0.02


def bounding_box(mask: np.ndarray) -> Box:
    """The box of a mask that is not empty."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    height, width = mask.shape
    return (int(columns[0]) / width, int(rows[0]) / height, int(columns[-1] + 1) / width, int(rows[-1] + 1) / height)


def box_around(x: float, y: float, width: float, height: float) -> Box:
    """A box of this size, as near to that centre as the photo allows."""
    width, height = min(width, 1.0), min(height, 1.0)
    left, top = min(max(x - width / 2, 0.0), 1 - width), min(max(y - height / 2, 0.0), 1 - height)
    return (float(left), float(top), min(float(left + width), 1.0), min(float(top + height), 1.0))


def square_around(box: Box, size: tuple[int, int], scale: float, least: float = 0.0) -> Box:
    """A square in pixels, `scale` times the box's longer side and at least `least` of the photo's."""
    left, top, right, bottom = box
    side = max(scale * max((right - left) * size[0], (bottom - top) * size[1]), least * max(size))
    return box_around((left + right) / 2, (top + bottom) / 2, side / size[0], side / size[1])


def snapped(box: Box, steps: int) -> Box:
    """Grown to whole steps of the photo's sides, so that a slightly different box reuses a cached pass."""
    left, top, right, bottom = (edge * steps for edge in box)
    return (math.floor(left) / steps, math.floor(top) / steps, math.ceil(right) / steps, math.ceil(bottom) / steps)


def empty_crop(mask: np.ndarray, least_side: int = EMPTY_CROP_SIDE) -> Box | None:
    """The largest strip beside the object's box, if one is `least_side` pixels both ways."""
    if not mask.any():
        return None
    left, top, right, bottom = bounding_box(mask)
    strips = [
        (0.0, 0.0, left - CLEARANCE, 1.0),
        (right + CLEARANCE, 0.0, 1.0, 1.0),
        (0.0, 0.0, 1.0, top - CLEARANCE),
        (0.0, bottom + CLEARANCE, 1.0, 1.0),
    ]
    sides = {strip: ((strip[2] - strip[0]) * mask.shape[1], (strip[3] - strip[1]) * mask.shape[0]) for strip in strips}
    large = [strip for strip in strips if min(sides[strip]) >= least_side]
    return max(large, key=lambda strip: sides[strip][0] * sides[strip][1], default=None)


def holding_crop(mask: np.ndarray, like: Box) -> Box:
    """A crop of the size of `like`, centred on the object's pixel that is nearest to its middle."""
    pixels = np.argwhere(mask)
    row, column = pixels[np.abs(pixels - pixels.mean(axis=0)).sum(axis=1).argmin()]
    return box_around(column / mask.shape[1], row / mask.shape[0], like[2] - like[0], like[3] - like[1])
