"""From a retrieval map to SAM's prompts. A map that is to prompt comes at the size of SAM's mask input."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from camo_space.backbones.sam import Prompt
from camo_space.imaging.crops import bounding_box
from camo_space.imaging.regions import main_parts
from camo_space.imaging.views import Point
from camo_space.options import Options

# The second attempt cuts the map this share of the way from the threshold to 1.
TIGHTER = 0.18
# SAM reads its mask input as logits. Mild ones leave it room to move the boundary.
LOGIT_GAIN = 6.0
LOGIT_LIMIT = 2.4
# Negative points lie in a ring between these distances from the part, as shares of the side.
RING = (0.03, 0.12)
# Positive points lie at least this share of the part's greatest depth inside it.
CORE = 0.3
PAPER_SEED = 0

Attempt = list[Prompt]
"""Prompts whose masks together are one answer. Several answers are averaged."""


@dataclass(frozen=True)
class Prompting:
    """How a map becomes prompts, and SAM's answers a soft map."""

    attempts: Callable[[np.ndarray, Options], list[Attempt]]
    defaults: Options
    """What they leave out is the database's."""
    boxes: bool
    """Whether the prompts hold boxes, whatever the options."""
    map_weight: float = 0.0
    """The retrieval map's share of the soft map."""
    haze: float = 0.0
    """The doubt that SAM leaves everywhere when it has no points, which is taken off."""


def paper_attempts(retrieval_map: np.ndarray, options: Options) -> list[Attempt]:
    """One prompt for the whole photo: a 0/1 mask and seeded random points (appendix E.6)."""
    random, points = np.random.default_rng(PAPER_SEED), []
    for region, count, on_object in (
        (retrieval_map > options.positive_threshold, options.positive_points, True),
        (retrieval_map < options.negative_threshold, options.negative_points, False),
    ):
        points += _points(random.permutation(np.argwhere(region))[:count], len(retrieval_map), on_object)
    mask = (retrieval_map > options.threshold).astype(np.float32)
    return [[Prompt(points, mask_logits=mask if options.mask_prompt else None)]]


def our_attempts(retrieval_map: np.ndarray, options: Options) -> list[Attempt]:
    """The parts without points, then their surer cores with points. The two err differently."""
    assert options.threshold is not None
    loose = replace(options, positive_points=0, negative_points=0)
    tight = replace(options, threshold=options.threshold + TIGHTER * (1 - options.threshold))
    return [attempt for attempt in (_part_prompts(retrieval_map, each) for each in (loose, tight)) if attempt]


def _part_prompts(retrieval_map: np.ndarray, options: Options) -> Attempt:
    """A prompt for each connected part of the map: its box, spread points, and the map as logits."""
    assert options.threshold is not None
    logits = np.clip(LOGIT_GAIN * (retrieval_map - options.threshold), -LOGIT_LIMIT, LOGIT_LIMIT)
    side, prompts = len(retrieval_map), []
    for part in main_parts(retrieval_map, options.threshold):
        depth = cv2.distanceTransform(np.pad(part, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
        distance = cv2.distanceTransform((~part).view(np.uint8), cv2.DIST_L2, 3) / side
        core = (depth > CORE * depth.max()) & (retrieval_map > options.positive_threshold)
        ring = (distance > RING[0]) & (distance < RING[1]) & (retrieval_map < options.negative_threshold)
        points = _points(_spread(core, depth, options.positive_points or 0), side, True)
        points += _points(_spread(ring, -distance, options.negative_points or 0), side, False)
        own_logits = np.where((retrieval_map > options.threshold) & ~part, np.float32(-LOGIT_LIMIT), logits)
        prompts.append(Prompt(points, bounding_box(part), own_logits if options.mask_prompt else None))
    return prompts


def _spread(region: np.ndarray, preference: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` cells of the region: the preferred one, then always the one farthest from those taken."""
    cells = np.argwhere(region)
    gaps = np.full(len(cells), np.inf)
    chosen: list[np.intp] = []
    for _ in range(min(count, len(cells))):
        chosen.append(gaps.argmax() if chosen else preference[region].argmax())
        gaps = np.minimum(gaps, np.square(cells - cells[chosen[-1]]).sum(axis=1))
    return cells[chosen]


def _points(cells: np.ndarray, side: int, on_object: bool) -> list[Point]:
    return [((column + 0.5) / side, (row + 0.5) / side, on_object) for row, column in cells.tolist()]


# Section 4.2 and appendix E.6 of the paper.
PAPER = Prompting(
    paper_attempts,
    Options(
        threshold=0.3,
        scoring="nearest",
        top_k=1,
        similarity="ip",
        positive_points=10,
        negative_points=10,
        positive_threshold=0.95,
        negative_threshold=0.005,
        mask_prompt=True,
    ),
    boxes=False,
)
# Chosen on cod-val.
OURS = Prompting(
    our_attempts,
    Options(
        scoring="fitted",
        positive_points=5,
        negative_points=5,
        positive_threshold=0.7,
        negative_threshold=0.2,
        mask_prompt=True,
    ),
    boxes=True,
    map_weight=0.15,
    haze=0.08,
)
