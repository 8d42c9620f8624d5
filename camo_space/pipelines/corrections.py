"""Clicks that add or remove a region. Each changes only the connected region around it.

SAM alone often redraws the whole object for one click. So several cues vote on each cell, by weights that
`python -m training.clicks` fits, and the cells that were right stay as they are.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import expit, logit

from camo_space.backbones.sam import FAST_SIZE, MASK_STRIDE, Prompt, PromptedSam
from camo_space.options import Click
from camo_space.outlines import MASK_LEVEL, part_containing, resize_map
from camo_space.scenes import PLAIN, Scene

GRID = FAST_SIZE // MASK_STRIDE
LOGIT_LIMIT = 8.0
# A click always decides the cells this near to it, unless a later one overrules it.
SURE_RADIUS = 1.5
SURE_LOGIT = 4.0
# How far from the mask's rim a click usually is, in cells.
RIM_REACH = 4.0
# For a click on the object and for one off it, in the order of `Clicker.cues`.
WEIGHTS = {
    True: np.array(
        [
            (0.302, 0.406, -0.091, 0.051, -0.044, 2.487, 3.176, -5.557, 0.029, -0.568, 1.003),
            (-0.102, -0.053, 0.056, 0.002, -0.047, 1.791, 0.963, -1.878, -0.691, 0.743, -0.107),
        ],
        np.float32,
    ).ravel(),
    False: np.array(
        [
            (0.332, 0.242, -0.02, 0.051, 0.028, 3.931, 3.258, -2.791, 0.051, -0.434, -0.759),
            (-0.24, 0.237, 0.058, -0.017, 0.022, 2.637, 1.592, -2.083, -0.128, 0.268, -1.207),
        ],
        np.float32,
    ).ravel(),
}


@dataclass(frozen=True, eq=False)
class Clicker:
    """One photo's means of judging a click. Coordinates are shares of its width and height."""

    decoder: PromptedSam
    patches: np.ndarray
    """DINOv2's features, side x side x width."""

    def cues(self, soft_map: np.ndarray, clicks: Sequence[Click]) -> np.ndarray:
        """GRID x GRID x 22: signs that a cell belongs with the last click, as they are and scaled by its reach."""
        x, y, on_object = clicks[-1]
        small, sign = cv2.resize(soft_map, (GRID, GRID), interpolation=cv2.INTER_AREA), 1 if on_object else -1
        current, agrees = logit(small.clip(1e-4, 1 - 1e-4)), (small > MASK_LEVEL) == on_object
        redrawn, _ = self.decoder.decode(Prompt(clicks, mask_logits=current.clip(-4, 4)))
        pieces, _ = self.decoder.decode(Prompt([(x, y, True)]), alternatives=True)
        logits = np.clip([sign * current, sign * redrawn[0], *pieces], -LOGIT_LIMIT, LOGIT_LIMIT)
        distance = _distance(x, y)
        # People click in the middle of a mistake, so the mask's rim says how large the mistake is.
        reach = distance[agrees].min(initial=GRID / 4) + 1
        looks = [self._likeness(weights) for weights in (np.exp(-(distance**2) / 4), agrees, ~agrees)]
        near = [np.log1p(distance), np.minimum(distance / reach, 3), np.ones_like(distance)]
        cues = np.stack([*logits, *looks, *near], axis=-1).astype(np.float32)
        # Mending a rim and adding a missed animal call for different weights.
        return np.concatenate([cues, cues * np.float32(np.log(reach / RIM_REACH))], axis=-1)

    def _likeness(self, weights: np.ndarray) -> np.ndarray:
        """Each cell's cosine to the weighted mean of the patches."""
        coarse = cv2.resize(weights.astype(np.float32), self.patches.shape[:2], interpolation=cv2.INTER_AREA)
        mean = np.einsum("yx,yxc->c", coarse, self.patches)
        lengths = np.linalg.norm(self.patches, axis=-1) * np.linalg.norm(mean)
        return resize_map(np.einsum("yxc,c->yx", self.patches, mean) / (lengths + 1e-6), (GRID, GRID))


def correct(scene: Scene, soft_map: np.ndarray, clicks: Sequence[Click], clicker: Clicker) -> np.ndarray:
    """Apply the clicks in order. The scene remembers each one's vote, so a new click costs only its own."""
    start = hashlib.sha256(soft_map.tobytes()).hexdigest()
    soft_map = resize_map(soft_map, (max(FAST_SIZE, len(soft_map)),) * 2)
    for count in range(1, len(clicks) + 1):
        so_far = clicks[:count]
        if is_satisfied(soft_map, so_far[-1]):
            continue
        key = (f"clicks/{start}/{so_far}", PLAIN)
        if key not in scene.passes:
            scene.passes[key] = (clicker.cues(soft_map, so_far) @ WEIGHTS[so_far[-1][2]],)
        soft_map = apply_vote(soft_map, scene.passes[key][0], so_far)
    return soft_map


def is_satisfied(soft_map: np.ndarray, click: Click) -> bool:
    row, column = _cell(soft_map, click)
    around = soft_map[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
    return bool(((around > MASK_LEVEL) == click[2]).all())


def apply_vote(soft_map: np.ndarray, vote: np.ndarray, clicks: Sequence[Click]) -> np.ndarray:
    """Give the last click's side to the connected cells whose vote (a logit) is for it."""
    on_object, vote = clicks[-1][2], vote.copy()
    for x, y, side in [*(click for click in clicks if click[2] != on_object), clicks[-1]]:
        vote[_distance(x, y) <= SURE_RADIUS] = SURE_LOGIT if side == on_object else -SURE_LOGIT
    vote = resize_map(vote, soft_map.shape[::-1])
    wrong = (soft_map > MASK_LEVEL) != on_object
    row, column = _cell(soft_map, clicks[-1])
    wrong[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2] = True
    region = part_containing(wrong & (vote > 0), row, column)
    return np.where(region, expit(SURE_LOGIT * vote * (1 if on_object else -1)), soft_map)


def _cell(soft_map: np.ndarray, click: Click) -> tuple[int, int]:
    height, width = soft_map.shape
    return min(int(click[1] * height), height - 1), min(int(click[0] * width), width - 1)


def _distance(x: float, y: float) -> np.ndarray:
    """From each cell's centre, in cells."""
    centres = np.arange(GRID, dtype=np.float32) + 0.5
    return np.hypot(centres[None] - x * GRID, centres[:, None] - y * GRID)
