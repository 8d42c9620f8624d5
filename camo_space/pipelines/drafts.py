"""A method's answer for one view, and how `accurate` combines the answers for several."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from camo_space.crops import bounding_box, square_around
from camo_space.outlines import MASK_LEVEL, resize_map
from camo_space.results import Stages
from camo_space.scenes import WHOLE, Box, View

# The side of a soft map: about as fine as SAM outlines a close view.
CANVAS = 640
ZOOM_CONTEXT = 1.6
ZOOM_LEAST = 0.3
# A region that holds more of the photo than this shows nothing new.
ZOOM_MOST_AREA = 0.7
ZOOM_WEIGHT = 0.6


@dataclass(frozen=True, eq=False)
class Draft:
    soft_map: np.ndarray
    """Square, in 0..1, over the view."""
    confidence: float
    stages: Stages = field(default_factory=Stages)


def look_again(first: Draft, size: tuple[int, int], draft_of: Callable[[View], Draft]) -> Draft:
    """Average in the mirror image, then a closer look at what was found."""

    def mirrored(soft_map: np.ndarray, crop: Box, shape: tuple[int, int]) -> np.ndarray:
        return (resize_map(soft_map, shape) + resize_map(draft_of(View(crop, flip=True)).soft_map, shape)[:, ::-1]) / 2

    canvas = mirrored(first.soft_map, WHOLE, (CANVAS, CANVAS))
    if (mask := canvas > MASK_LEVEL).any():
        region = square_around(bounding_box(mask), size, ZOOM_CONTEXT, ZOOM_LEAST)
        left, top, right, bottom = (round(edge * CANVAS) for edge in region)
        if (right - left) * (bottom - top) <= ZOOM_MOST_AREA * CANVAS**2:
            crop = (left / CANVAS, top / CANVAS, right / CANVAS, bottom / CANVAS)
            closer = mirrored(draft_of(View(crop)).soft_map, crop, (right - left, bottom - top))
            canvas[top:bottom, left:right] += ZOOM_WEIGHT * (closer - canvas[top:bottom, left:right])
    return dataclasses.replace(first, soft_map=canvas)
