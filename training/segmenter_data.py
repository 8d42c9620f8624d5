"""The segmenter's samples: a view's features, or its pixels, with its target and CLIP's conditions."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset
from tqdm import tqdm

from camo_space.runtime.networks import ImageEncoder
from camo_space.runtime.devices import normalise
from camo_space.cocus.naming import Namer
from camo_space.evaluation import Pair, PairSet
from camo_space.imaging.scenes import FeatureStore, Scene
from camo_space.imaging.views import WHOLE, Box, View
from training.views import empty_views, object_views


@dataclass(frozen=True)
class Encoders:
    by_name: dict[str, ImageEncoder]
    """ "sam", and "dino" where it is fused in."""
    store: FeatureStore | None
    """None when SAM's encoder is adapted, so that it must see pixels at every step."""
    target_size: int


@dataclass(frozen=True)
class Sample:
    pairs: PairSet
    index: int
    views: dict[str, View]
    """What each encoder sees."""
    conditions: torch.Tensor | None
    cached: dict[str, tuple[Path, np.ndarray]]
    """For each encoder, its features' file and its view's target. Empty without a store."""

    @property
    def window(self) -> Box:
        """SAM's view, as a box within DINOv2's."""
        view = self.views["sam"]
        if self.views["dino"] == view:
            return WHOLE
        left, top, right, bottom = view.crop
        return (1 - right, top, 1 - left, bottom) if view.flip else view.crop


def collect(
    pairs: PairSet,
    encoders: Encoders,
    namer: Namer | None,
    vocabulary: Sequence[str],
    *,
    stage: str,
    views: int = 1,
    empties: bool = False,
    close_views: bool = False,
) -> list[Sample]:
    """List the samples, and encode those that the store lacks."""
    samples = []
    for index, pair in enumerate(tqdm(pairs, stage, total=len(pairs), mininterval=5)):
        scene, digest = Scene(pair.photo, encoders.store), pair.photo.digest
        # As in the paper, CLIP sees the photo itself whatever the augmentation.
        conditions = namer.conditions(scene, vocabulary) if namer else None
        objects = object_views(pair.mask, digest, views)
        chosen: list[tuple[View, View, torch.Tensor | None]] = [(view, view, conditions) for view in objects]
        # The photo's conditions describe an animal that its empty crop does not hold.
        chosen += [(view, view, None) for view in empty_views(pair.mask, digest) if empties]
        # As in use: DINOv2 sees the whole photo, and SAM a crop of it.
        chosen += [(View(flip=view.flip), view, conditions) for view in objects if close_views and view.crop != WHOLE]
        for dino_view, sam_view, own_conditions in chosen:
            seen = {"dino": dino_view, "sam": sam_view}
            samples.append(Sample(pairs, index, seen, own_conditions, _cached(pair, scene, seen, encoders)))
    return samples


def _cached(pair: Pair, scene: Scene, views: dict[str, View], encoders: Encoders) -> dict[str, tuple[Path, np.ndarray]]:
    if encoders.store is None:
        return {}
    cached = {}
    for name, encoder in encoders.by_name.items():
        path = encoders.store.path(pair.photo, encoder, views[name])
        if not path.exists():
            scene.features(encoder, views[name])
        cached[name] = path, _target(pair.mask, views[name], encoders.target_size)
    return cached


class SegmenterSamples(Dataset[dict[str, torch.Tensor]]):
    def __init__(self, samples: Sequence[Sample], encoders: Encoders, condition_width: int | None) -> None:
        self.samples, self.encoders, self.condition_width = samples, encoders, condition_width

    def __getitem__(self, key: tuple[int, int]) -> dict[str, torch.Tensor]:
        sample = self.samples[key[0]]
        item, pair = {"window": torch.tensor(sample.window)}, sample.pairs[sample.index]
        for name, encoder in self.encoders.by_name.items():
            if sample.cached:
                path, target = sample.cached[name]
                item |= {
                    f"{name}/{level}": torch.from_numpy(array) for level, array in enumerate(FeatureStore.read(path))
                }
            else:
                target = _target(pair.mask, sample.views[name], self.encoders.target_size)
                item[f"{name} pixels"] = normalise(sample.views[name].render(pair.photo.working, encoder.size)[None])[0]
            item[f"{name} target"] = torch.tensor(target)[None] / 255
        if self.condition_width:
            item["conditions"] = (
                torch.zeros(2, self.condition_width) if sample.conditions is None else sample.conditions
            )
        return item


def _target(mask: np.ndarray, view: View, size: int) -> np.ndarray:
    return view.render(Image.fromarray(mask * np.uint8(255)), size, Image.Resampling.BILINEAR)
