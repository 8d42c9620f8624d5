"""Clicks that add or remove a region. Each changes only the connected region around it."""

import functools
import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from camo_space.artifacts.catalog import SAM_TINY
from camo_space.artifacts.manifests import ClicksManifest
from camo_space.artifacts.storage import Artifact
from camo_space.backbones.dino import patch_grid
from camo_space.backbones.sam import FAST_SIZE, PromptedSam, map_inputs, sam_encoder
from camo_space.clicks.cues import GRID, Appearance, cues_of, distance_from
from camo_space.imaging.outlines import MASK_LEVEL, part_containing, resize_map
from camo_space.imaging.regions import CANVAS, Looks, area_of, sigmoid
from camo_space.imaging.scenes import Features, Scene
from camo_space.imaging.views import PLAIN, Point, View
from camo_space.runtime.networks import ImageEncoder, Network

# A click always decides the cells this near to it, unless a later one overrules it.
SURE_RADIUS = 1.5
SURE_LOGIT = 4.0
# A click this near to the close view's border, as a share of its side, may mean something outside it.
BORDER = 0.08


class Corrector:
    """Points are in shares of the photo. `dino` and `looks` are the task's, so that its passes serve the clicks too."""

    def __init__(self, vote: Artifact[ClicksManifest], dino: ImageEncoder, looks: Looks) -> None:
        self.vote, self.dino, self.looks, runtime = vote, dino, looks, dino.runtime
        self.sam = sam_encoder(SAM_TINY, FAST_SIZE, runtime)
        self._redrawer = PromptedSam(SAM_TINY, FAST_SIZE, runtime)
        self._splitter = PromptedSam(SAM_TINY, FAST_SIZE, runtime, alternatives=True)
        self._voter = Network(name=vote.digest, runtime=runtime, build=functools.partial(_voter, vote))
        self.networks = [dino, self.sam, self._redrawer.network, self._splitter.network, self._voter]

    def correct(self, scene: Scene, soft_map: np.ndarray, clicks: Sequence[Point], close: View) -> np.ndarray:
        """Apply the clicks in order. The scene remembers each one's vote, so a new click costs only its own."""
        start = (self._voter.key, self.dino.key, self.looks, close, hashlib.sha256(soft_map.tobytes()).digest())
        soft_map = resize_map(soft_map, (max(CANVAS, len(soft_map)),) * 2)
        for so_far in (tuple(clicks[:count]) for count in range(1, len(clicks) + 1)):
            if _is_satisfied(soft_map, so_far[-1]):
                continue
            view, inside = judged_in(close, so_far)
            seen = area_of(view, soft_map)
            (votes,) = scene.cached((start, so_far), functools.partial(self._votes, scene, view, seen, inside))
            seen[:] = apply_vote(seen, votes[0], inside)
        return soft_map

    def cues(self, scene: Scene, view: View, seen: np.ndarray, inside: Sequence[Point]) -> np.ndarray:
        """What the vote reads. `seen` is the view's part of the map, and `inside` the clicks from `judged_in`."""
        if self.looks.again(view):
            patches = patch_grid(scene.features(self.dino, view))
        else:
            patches = area_of(view, patch_grid(scene.features(self.dino)))
        colours = view.render(scene.photo.working, GRID, Image.Resampling.BOX) / np.float32(255)
        appearance = Appearance(map_inputs(scene.features(self.sam, view)), patches, colours)
        return cues_of(appearance, seen, inside, self._redrawer, self._splitter)

    def _votes(self, scene: Scene, view: View, seen: np.ndarray, inside: Sequence[Point]) -> Features:
        return self._voter.run(cues=self.cues(scene, view, seen, inside)[None])


def judged_in(close: View, clicks: Sequence[Point]) -> tuple[View, list[Point]]:
    """The finest view that holds the last click, and the clicks that it holds, in its coordinates."""
    moved = [(*close.from_photo(x, y), on_object) for x, y, on_object in clicks]
    if not all(BORDER <= share <= 1 - BORDER for share in moved[-1][:2]):
        return PLAIN, list(clicks)
    return close, [click for click in moved if 0 <= click[0] < 1 and 0 <= click[1] < 1]


def apply_vote(soft_map: np.ndarray, vote: np.ndarray, clicks: Sequence[Point]) -> np.ndarray:
    """Give the last click's side to the connected cells whose vote (a logit) is for it."""
    on_object, vote = clicks[-1][2], vote.copy()
    for x, y, side in [*(click for click in clicks if click[2] != on_object), clicks[-1]]:
        vote[distance_from(x, y) <= SURE_RADIUS] = SURE_LOGIT if side == on_object else -SURE_LOGIT
    vote = resize_map(vote, soft_map.shape[::-1])
    wrong = (soft_map > MASK_LEVEL) != on_object
    row, column = _cell(soft_map, clicks[-1])
    wrong[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2] = True
    region = part_containing(wrong & (vote > 0), row, column)
    return np.where(region, sigmoid(SURE_LOGIT * vote * (1 if on_object else -1)), soft_map)


def _is_satisfied(soft_map: np.ndarray, click: Point) -> bool:
    row, column = _cell(soft_map, click)
    around = soft_map[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
    return bool(((around > MASK_LEVEL) == click[2]).all())


def _cell(soft_map: np.ndarray, click: Point) -> tuple[int, int]:
    height, width = soft_map.shape
    return min(int(click[1] * height), height - 1), min(int(click[0] * width), width - 1)


def _voter(vote: Artifact[ClicksManifest], device: str) -> Any:
    from camo_space.clicks.modules import Voter
    from camo_space.runtime.eager import restore

    restore(voter := Voter(), vote.tensors, vote.source)
    return voter.to(device)
