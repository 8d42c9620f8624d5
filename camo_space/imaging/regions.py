"""Where a coarse map says to look. Both methods show SAM that region, not the whole photo, at the same cost."""

from dataclasses import dataclass

import cv2
import numpy as np

from camo_space.imaging.crops import bounding_box, box_around, snapped
from camo_space.imaging.outlines import resize_map
from camo_space.imaging.views import PLAIN, Box, View

# The side of a soft map: about as fine as SAM outlines a close view.
CANVAS = 640
GRID = 112
MAX_PARTS = 4
# A part with less than this share of the largest one's mass is noise.
LEAST_MASS = 0.1
# The close view's sides, from those of the parts' box. All are shares of the photo's sides.
CLOSE_SCALE, CLOSE_MARGIN, CLOSE_LEAST = 1.3, 0.1, 0.3
CLOSE_STEPS = 32
CLOSE_MOST_AREA = 0.65


@dataclass(frozen=True)
class Looks:
    """Which views the encoders get, after DINOv2's first of the whole photo."""

    close: bool = True
    """Whether SAM sees only the region that was found."""
    mirrored: bool = False
    """Whether the mirror image is seen too, and the two answers averaged."""
    again_up_to: float = 0.35
    """In a view of up to this share of the photo the object spans few patches, so DINOv2 looks at it too."""

    def at(self, close: View) -> list[View]:
        return [close, View(close.crop, flip=True)] if self.mirrored else [close]

    def again(self, view: View) -> bool:
        return view.area <= self.again_up_to


def close_view(coarse_map: np.ndarray, threshold: float) -> View:
    """The parts with some context, where SAM sees a small object in more detail; else the whole photo."""
    if not (box := _box_of_parts(coarse_map, threshold)):
        return PLAIN
    corner, far = np.array(box[:2]), np.array(box[2:])
    sides = np.maximum(CLOSE_LEAST, CLOSE_SCALE * (far - corner) + CLOSE_MARGIN)
    view = View(snapped(box_around(*(corner + far) / 2, *sides), CLOSE_STEPS))
    return view if view.area <= CLOSE_MOST_AREA else PLAIN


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


def probabilities(logits: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Enlarged to the shape of `like` first, which gives smoother outlines."""
    return sigmoid(resize_map(logits, like.shape[::-1]))


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """SciPy has it too, but is slow to import."""
    return 0.5 + 0.5 * np.tanh(logits / 2)
