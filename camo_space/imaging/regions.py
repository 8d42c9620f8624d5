"""Where a coarse map says to look. Both methods show SAM that region, not the whole photo, at the same cost."""

import cv2
import numpy as np

from camo_space.imaging.crops import bounding_box, box_around, snapped
from camo_space.imaging.outlines import resize_map
from camo_space.imaging.views import PLAIN, Box, View

GRID = 112
MAX_PARTS = 4
# A part with less than this share of the largest one's mass is noise.
LEAST_MASS = 0.1
# The close view's sides, from those of the parts' box. All are shares of the photo's sides.
CLOSE_SCALE, CLOSE_MARGIN, CLOSE_LEAST = 1.3, 0.1, 0.3
CLOSE_STEPS = 32
CLOSE_MOST_AREA = 0.65
# In a close view this small the object spans few patches, so DINOv2 looks again too.
SECOND_LOOK_AREA = 0.35
PEAK_SIDE = 0.5
# In cells. One stray patch is no peak.
PEAK_BLUR = 0.7


def close_view(coarse_map: np.ndarray, threshold: float) -> View:
    """The parts with some context, where SAM sees a small object in more detail; else the whole photo."""
    if not (box := _box_of_parts(coarse_map, threshold)):
        return PLAIN
    corner, far = np.array(box[:2]), np.array(box[2:])
    sides = np.maximum(CLOSE_LEAST, CLOSE_SCALE * (far - corner) + CLOSE_MARGIN)
    view = View(snapped(box_around(*(corner + far) / 2, *sides), CLOSE_STEPS))
    return view if view.area <= CLOSE_MOST_AREA else PLAIN


def around_peak(logits: np.ndarray) -> Box:
    """A quarter of the map's area, around the place that looks most like an object."""
    row, column = divmod(int(cv2.GaussianBlur(logits, (0, 0), PEAK_BLUR).argmax()), len(logits))
    return box_around((column + 0.5) / len(logits), (row + 0.5) / len(logits), PEAK_SIDE, PEAK_SIDE)


def holds_parts(view: View, coarse_map: np.ndarray, threshold: float) -> bool:
    box = _box_of_parts(coarse_map, threshold) or view.crop
    return bool(np.all(np.greater_equal(box[:2], view.crop[:2]) & np.less_equal(box[2:], view.crop[2:])))


def _box_of_parts(coarse_map: np.ndarray, threshold: float) -> Box | None:
    parts = main_parts(resize_map(coarse_map, (GRID, GRID)), threshold)
    return bounding_box(np.any(parts, axis=0)) if parts else None


def main_parts(coarse_map: np.ndarray, threshold: float) -> list[np.ndarray]:
    count, parts = cv2.connectedComponents((coarse_map > threshold).view(np.uint8))
    masses = np.bincount(parts.ravel(), coarse_map.ravel(), count)[1:]
    largest = np.argsort(-masses, kind="stable")[:MAX_PARTS]
    return [parts == index + 1 for index in largest if masses[index] >= LEAST_MASS * masses.max()]


def area_of(view: View, canvas: np.ndarray) -> np.ndarray:
    """The cells of a whole-photo map that the view covers. Writing to them writes to the map."""
    left, top, right, bottom = (round(edge * len(canvas)) for edge in view.crop)
    return canvas[top:bottom, left:right]
