"""The steps that all tasks share: from a method's draft, through the clicks, to the result."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from PIL import Image

from camo_space.clicks.corrections import Corrector
from camo_space.imaging.outlines import MASK_LEVEL, Outline
from camo_space.imaging.photos import Photo
from camo_space.imaging.scenes import Scene
from camo_space.imaging.views import PLAIN, Point
from camo_space.options import Click
from camo_space.results import FoundObject, Segmentation, Stages

FOUND = 0.5
# Below this confidence a photo is plainly empty, and SAM is not run on it.
PLAINLY_EMPTY = 0.15
# A frame whose thumbnail spans no more levels than this is a lens cap or a blank, with or without sensor noise.
FLAT_RANGE = 6
FLAT_THUMBNAIL = 96


@dataclass(frozen=True, eq=False)
class Draft:
    """A method's answer, before it is split into objects."""

    soft_map: np.ndarray
    """Square, in 0..1, over the whole photo."""
    confidence: float
    stages: Stages = field(default_factory=Stages)
    least_confidence: float = FOUND
    clicks: Sequence[Point] = ()

    @property
    def found(self) -> bool:
        return self.confidence >= self.least_confidence


BLANK = Draft(np.zeros((1, 1), np.float32), 0.0)


def is_flat(photo: Photo) -> bool:
    thumbnail = PLAIN.render(photo.working, FLAT_THUMBNAIL, Image.Resampling.BOX)
    return int(np.ptp(thumbnail, axis=(0, 1)).max()) <= FLAT_RANGE


def blended(drafts: Sequence[Draft]) -> Draft:
    """Each map counts by its confidence, so that one which saw nothing cannot halve what another found."""
    if len(drafts) == 1:
        return drafts[0]
    confidences = np.array([draft.confidence for draft in drafts], np.float32)
    soft_map = np.average([draft.soft_map for draft in drafts], axis=0, weights=confidences + 1e-12)
    return replace(drafts[0], soft_map=soft_map, confidence=float(confidences.mean()))


def corrected(draft: Draft, scene: Scene, points: Sequence[Click] | None, corrector: Corrector) -> Draft:
    width, height = scene.photo.size
    clicks = [
        ((x + 0.5) / width, (y + 0.5) / height, on_object)
        for x, y, on_object in points or ()
        if 0 <= x < width and 0 <= y < height
    ]
    marked = any(on_object for _, _, on_object in clicks)
    if not (marked or (clicks and draft.found)):
        return draft
    soft_map = corrector.correct(scene, as_shown(draft.soft_map, found=draft.found), clicks, draft.stages.view)
    # Whoever clicks on an object has seen it.
    return replace(draft, soft_map=soft_map, confidence=1.0 if marked else draft.confidence, clicks=clicks)


def as_shown(soft_map: np.ndarray, *, found: bool) -> np.ndarray:
    """The map that clicks correct. Where nothing was found, the user saw no mask."""
    return soft_map if found else soft_map.clip(max=MASK_LEVEL - 0.01)


def result_of(draft: Draft, photo: Photo) -> Segmentation:
    outline = Outline.trace(draft.soft_map, photo.size, found=draft.found, clicks=draft.clicks)
    confidence = draft.confidence if outline.count else min(draft.confidence, FOUND - 0.01)
    objects = tuple(
        FoundObject(outline, index, float(outline.soft_map[outline.small_mask(index)].mean()) * confidence)
        for index in range(outline.count)
    )
    return Segmentation(photo, outline, confidence, objects, draft.stages)
