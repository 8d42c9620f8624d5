"""Clicks that add or remove a region. Each changes only the connected region around it."""

import hashlib
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import expit

from camo_space.clicks.vote import Clicker, distance_from, trained_voter
from camo_space.imaging.outlines import MASK_LEVEL, part_containing, resize_map
from camo_space.imaging.regions import area_of
from camo_space.imaging.scenes import Scene
from camo_space.imaging.views import PLAIN, View
from camo_space.options import Click
from camo_space.pipelines.drafts import CANVAS

# A click always decides the cells this near to it, unless a later one overrules it.
SURE_RADIUS = 1.5
SURE_LOGIT = 4.0
# A click this near to the close view's border, as a share of its side, may mean something outside it.
BORDER = 0.08


def correct(
    scene: Scene, soft_map: np.ndarray, clicks: Sequence[Click], close: View, clicker_of: Callable[[View], Clicker]
) -> np.ndarray:
    """Apply the clicks in order. The scene remembers each one's vote, so a new click costs only its own."""
    start = hashlib.sha256(soft_map.tobytes()).hexdigest()
    soft_map = on_canvas(soft_map)
    for count in range(1, len(clicks) + 1):
        if _is_satisfied(soft_map, clicks[count - 1]):
            continue
        view, inside = judged_in(close, clicks[:count])
        seen, key = area_of(view, soft_map), (f"clicks/{start}/{clicks[:count]}", view)
        if key not in scene.passes:
            scene.passes[key] = (trained_voter().on(clicker_of(view).cues(seen, inside)),)
        seen[:] = apply_vote(seen, scene.passes[key][0], inside)
    return soft_map


def on_canvas(soft_map: np.ndarray) -> np.ndarray:
    """A copy that is fine enough to correct."""
    return resize_map(soft_map, (max(CANVAS, len(soft_map)),) * 2)


def judged_in(close: View, clicks: Sequence[Click]) -> tuple[View, list[Click]]:
    """The finest view that holds the last click, and the clicks that it holds, in its coordinates."""
    left, top, right, bottom = close.crop
    moved = [((x - left) / (right - left), (y - top) / (bottom - top), on_object) for x, y, on_object in clicks]
    if not all(BORDER <= share <= 1 - BORDER for share in moved[-1][:2]):
        return PLAIN, list(clicks)
    return close, [click for click in moved if 0 <= click[0] < 1 and 0 <= click[1] < 1]


def apply_vote(soft_map: np.ndarray, vote: np.ndarray, clicks: Sequence[Click]) -> np.ndarray:
    """Give the last click's side to the connected cells whose vote (a logit) is for it."""
    on_object, vote = clicks[-1][2], vote.copy()
    for x, y, side in [*(click for click in clicks if click[2] != on_object), clicks[-1]]:
        vote[distance_from(x, y) <= SURE_RADIUS] = SURE_LOGIT if side == on_object else -SURE_LOGIT
    vote = resize_map(vote, soft_map.shape[::-1])
    wrong = (soft_map > MASK_LEVEL) != on_object
    row, column = _cell(soft_map, clicks[-1])
    wrong[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2] = True
    region = part_containing(wrong & (vote > 0), row, column)
    return np.where(region, expit(SURE_LOGIT * vote * (1 if on_object else -1)), soft_map)


def _is_satisfied(soft_map: np.ndarray, click: Click) -> bool:
    row, column = _cell(soft_map, click)
    around = soft_map[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
    return bool(((around > MASK_LEVEL) == click[2]).all())


def _cell(soft_map: np.ndarray, click: Click) -> tuple[int, int]:
    height, width = soft_map.shape
    return min(int(click[1] * height), height - 1), min(int(click[0] * width), width - 1)
