"""The augmented views of a training photo. They depend on the photo alone, so their features can be cached."""

import numpy as np

from camo_space.imaging.crops import bounding_box, box_around, empty_crop
from camo_space.imaging.views import PLAIN, View

# Lower than in evaluation, so that more photos give a negative.
EMPTY_SIDE = 180


def object_views(mask: np.ndarray, digest: str, count: int) -> list[View]:
    """The photo, its mirror image, then random crops that keep most of the object."""
    views = [PLAIN, View(flip=True)]
    if mask.any():
        random = np.random.default_rng(int(digest[:8], 16))
        left, top, right, bottom = bounding_box(mask)
        for index in range(count - len(views)):
            scale, stretch = random.uniform(0.4, 0.85), np.exp(random.uniform(-0.25, 0.25))
            width, height = max(scale * stretch, 0.9 * (right - left)), max(scale / stretch, 0.9 * (bottom - top))
            x = (left + right) / 2 + random.uniform(-0.5, 0.5) * max(width - (right - left), 0.15)
            y = (top + bottom) / 2 + random.uniform(-0.5, 0.5) * max(height - (bottom - top), 0.15)
            views.append(View(box_around(x, y, width, height), flip=index % 2 == 1))
    return views[:count]


def empty_views(mask: np.ndarray, digest: str) -> list[View]:
    """An object-free crop, from a square to a whole strip, where the photo has room for one."""
    strip = empty_crop(mask, EMPTY_SIDE)
    if strip is None:
        return []
    random = np.random.default_rng(int(digest[8:16], 16))
    corner, extent = np.array(strip[:2]), np.subtract(strip[2:], strip[:2])
    pixels = extent * mask.shape[::-1]
    kept = extent * np.minimum(1, pixels.min() * random.uniform(1, 2.5) / pixels)
    left, top = (corner + random.uniform(0, 1, 2) * (extent - kept)).tolist()
    return [View((left, top, min(left + float(kept[0]), 1.0), min(top + float(kept[1]), 1.0)))]
