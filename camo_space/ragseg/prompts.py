"""From a retrieval map to SAM's prompts. A map that is to prompt comes at the size of SAM's mask input."""

import cv2
import numpy as np

from camo_space.backbones.sam import FAST_SIZE, MASK_STRIDE, Prompt
from camo_space.crops import bounding_box, box_around, snapped
from camo_space.options import Options
from camo_space.outlines import resize_map
from camo_space.scenes import PLAIN, Box, View

MAX_PARTS = 4
# A part with less than this share of the largest one's mass is noise.
LEAST_MASS = 0.1
# SAM reads its mask input as logits. Mild ones leave it room to move the boundary.
LOGIT_GAIN = 6.0
LOGIT_LIMIT = 2.4
# Negative points lie in a ring between these distances from the part, as shares of the side.
RING = (0.03, 0.12)
# Positive points lie at least this share of the part's greatest depth inside it.
CORE = 0.3
# The close view's sides, from those of the parts' box. All are shares of the photo's sides.
CLOSE_SCALE, CLOSE_MARGIN, CLOSE_LEAST = 1.3, 0.1, 0.3
CLOSE_STEPS = 32
CLOSE_MOST_AREA = 0.65
PAPER_SEED = 0

Point = tuple[float, float, bool]


def paper_prompts(retrieval_map: np.ndarray, options: Options) -> list[Prompt]:
    """One prompt for the whole photo: a 0/1 mask and seeded random points (appendix E.6)."""
    random, points = np.random.default_rng(PAPER_SEED), []
    for region, count, on_object in (
        (retrieval_map > options.positive_threshold, options.positive_points, True),
        (retrieval_map < options.negative_threshold, options.negative_points, False),
    ):
        points += _points(random.permutation(np.argwhere(region))[:count], len(retrieval_map), on_object)
    mask = (retrieval_map > options.threshold).astype(np.float32)
    return [Prompt(points, mask_logits=mask if options.mask_prompt else None)]


def part_prompts(retrieval_map: np.ndarray, options: Options) -> list[Prompt]:
    """A prompt for each connected part of the map: its box, spread points, and the map as logits."""
    assert options.threshold is not None
    logits = np.clip(LOGIT_GAIN * (retrieval_map - options.threshold), -LOGIT_LIMIT, LOGIT_LIMIT)
    side, prompts = len(retrieval_map), []
    for part in _parts(retrieval_map, options.threshold):
        depth = cv2.distanceTransform(np.pad(part, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
        distance = cv2.distanceTransform((~part).view(np.uint8), cv2.DIST_L2, 3) / side
        core = (depth > CORE * depth.max()) & (retrieval_map > options.positive_threshold)
        ring = (distance > RING[0]) & (distance < RING[1]) & (retrieval_map < options.negative_threshold)
        points = _points(_spread(core, depth, options.positive_points or 0), side, True)
        points += _points(_spread(ring, -distance, options.negative_points or 0), side, False)
        own_logits = np.where((retrieval_map > options.threshold) & ~part, np.float32(-LOGIT_LIMIT), logits)
        prompts.append(Prompt(points, bounding_box(part), own_logits if options.mask_prompt else None))
    return prompts


def close_view(retrieval_map: np.ndarray, threshold: float) -> View:
    """The parts with some context, where SAM sees a small object in more detail; else the whole photo."""
    if not (box := _box_of_parts(retrieval_map, threshold)):
        return PLAIN
    corner, far = np.array(box[:2]), np.array(box[2:])
    sides = np.maximum(CLOSE_LEAST, CLOSE_SCALE * (far - corner) + CLOSE_MARGIN)
    crop = snapped(box_around(*(corner + far) / 2, *sides), CLOSE_STEPS)
    return View(crop) if (crop[2] - crop[0]) * (crop[3] - crop[1]) <= CLOSE_MOST_AREA else PLAIN


def holds_parts(view: View, retrieval_map: np.ndarray, threshold: float) -> bool:
    box = _box_of_parts(retrieval_map, threshold) or view.crop
    return bool(np.all(np.greater_equal(box[:2], view.crop[:2]) & np.less_equal(box[2:], view.crop[2:])))


def _box_of_parts(retrieval_map: np.ndarray, threshold: float) -> Box | None:
    parts = _parts(resize_map(retrieval_map, (FAST_SIZE // MASK_STRIDE,) * 2), threshold)
    return bounding_box(np.any(parts, axis=0)) if parts else None


def _parts(retrieval_map: np.ndarray, threshold: float) -> list[np.ndarray]:
    count, parts = cv2.connectedComponents((retrieval_map > threshold).view(np.uint8))
    masses = np.bincount(parts.ravel(), retrieval_map.ravel(), count)[1:]
    largest = np.argsort(-masses, kind="stable")[:MAX_PARTS]
    return [parts == index + 1 for index in largest if masses[index] >= LEAST_MASS * masses.max()]


def _spread(region: np.ndarray, preference: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` cells of the region: the preferred one, then always the one farthest from those taken."""
    cells = np.argwhere(region)
    gaps, chosen = np.full(len(cells), np.inf), []
    for _ in range(min(count, len(cells))):
        chosen.append(gaps.argmax() if chosen else preference[region].argmax())
        gaps = np.minimum(gaps, np.square(cells - cells[chosen[-1]]).sum(axis=1))
    return cells[chosen]


def _points(cells: np.ndarray, side: int, on_object: bool) -> list[Point]:
    return [((column + 0.5) / side, (row + 0.5) / side, on_object) for row, column in cells.tolist()]
