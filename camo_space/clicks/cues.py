"""Signs that a cell belongs with a click.

SAM alone often redraws the whole object for one click. So its answers are only cues, beside likeness and distance.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from camo_space.backbones.sam import FAST_SIZE, MASK_STRIDE, Prompt, PromptedSam
from camo_space.imaging.outlines import MASK_LEVEL, resize_map
from camo_space.imaging.views import Point

GRID = FAST_SIZE // MASK_STRIDE
CUES = 18
# The cue that is 1 for a click on the object, and -1 for one off it.
SIDE_CUE = 14
LOGIT_LIMIT = 8.0
# How far from the mask's rim a click usually is, in cells.
RIM_REACH = 4.0


@dataclass(frozen=True, eq=False)
class Appearance:
    """One view of the photo, three ways."""

    maps: dict[str, np.ndarray]
    """SAM's, as its decoder takes them."""
    patches: np.ndarray
    """DINOv2's features, rows x columns x width."""
    colours: np.ndarray
    """GRID x GRID x 3, in 0..1."""


def cues_of(
    seen: Appearance, soft_map: np.ndarray, clicks: Sequence[Point], redrawer: PromptedSam, splitter: PromptedSam
) -> np.ndarray:
    """CUES x GRID x GRID, for the last click. The map and the clicks are those of the view."""
    x, y, on_object = clicks[-1]
    small, sign = cv2.resize(soft_map, (GRID, GRID), interpolation=cv2.INTER_AREA), 1 if on_object else -1
    bounded = small.clip(1e-4, 1 - 1e-4)
    current, agrees = np.log(bounded / (1 - bounded)), (small > MASK_LEVEL) == on_object
    redrawn = redrawer.decode(seen.maps, Prompt(clicks, mask_logits=current.clip(-4, 4)))[0]
    pieces = splitter.decode(seen.maps, Prompt([(x, y, True)]))
    logits = np.clip([sign * current, sign * redrawn, *pieces], -LOGIT_LIMIT, LOGIT_LIMIT) / 4
    distance = distance_from(x, y)
    at_click = np.exp(-(distance**2) / 4)
    # People click in the middle of a mistake, so the mask's rim says how large the mistake is.
    reach = distance[agrees].min(initial=GRID / 4) + 1
    looks = [_likeness(seen.patches, weights) for weights in (at_click, agrees, ~agrees)]
    grids = (grid[0].transpose(1, 2, 0) for grid in seen.maps.values())
    looks += [_likeness(grid - grid.mean(axis=(0, 1)), at_click) for grid in grids]
    colour = np.average(seen.colours, axis=(0, 1), weights=at_click)
    looks.append(np.sqrt(np.linalg.norm(seen.colours - colour, axis=-1)))
    near = [np.log1p(distance) - 2, np.minimum(distance / reach, 4) - 2]
    facts = [
        np.full_like(distance, fact) for fact in (sign, np.log(reach / RIM_REACH), np.log(agrees.mean() + 0.01) / 2)
    ]
    return np.stack([*logits, *(3 * look - 1 for look in looks), *near, *facts, agrees]).astype(np.float32)


def distance_from(x: float, y: float) -> np.ndarray:
    """Of each cell's centre, in cells."""
    centres = np.arange(GRID, dtype=np.float32) + 0.5
    return np.hypot(centres[None] - x * GRID, centres[:, None] - y * GRID)


def _likeness(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each cell's cosine to the weighted mean of the features."""
    coarse = cv2.resize(weights.astype(np.float32), features.shape[1::-1], interpolation=cv2.INTER_AREA)
    mean = np.einsum("yx,yxc->c", coarse, features)
    lengths = np.linalg.norm(features, axis=-1) * np.linalg.norm(mean)
    return resize_map(np.einsum("yxc,c->yx", features, mean) / (lengths + 1e-6), (GRID, GRID))
