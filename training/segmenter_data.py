"""The segmenter's samples: a view's features, or its pixels, with its target and CLIP's conditions."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset
from tqdm import tqdm

from camo_space.backbones.runtime import ImageEncoder, normalise
from camo_space.cocus.naming import Namer
from camo_space.evaluation import PairSet
from camo_space.scenes import FeatureStore, Scene, View
from training.views import empty_views, object_views


@dataclass(frozen=True)
class Encoders:
    dino: ImageEncoder | None
    sam: ImageEncoder
    store: FeatureStore | None
    """None when SAM's encoder is adapted, so that it must see pixels at every step."""
    target_size: int


@dataclass(frozen=True)
class Sample:
    pairs: PairSet
    index: int
    view: View
    conditions: torch.Tensor | None
    cached: tuple[dict[str, Path], np.ndarray] | None
    """The features' files, and the target in 8 bits."""


def collect(
    pairs: PairSet,
    encoders: Encoders,
    namer: Namer | None,
    vocabulary: Sequence[str],
    *,
    views: int,
    empties: bool,
    stage: str,
) -> list[Sample]:
    """List the samples, and encode those that the store lacks."""
    samples, store = [], encoders.store
    for index, pair in enumerate(tqdm(pairs, stage, total=len(pairs), mininterval=5)):
        scene, digest = Scene(pair.photo, store), pair.photo.digest
        # As in the paper, CLIP sees the photo itself whatever the augmentation.
        conditions = namer.conditions(scene, vocabulary) if namer else None
        chosen: list[tuple[View, torch.Tensor | None]] = [
            (view, conditions) for view in object_views(pair.mask, digest, views)
        ]
        # The photo's conditions describe an animal that its empty crop does not hold.
        chosen += [(view, None) for view in empty_views(pair.mask, digest) if empties]
        for view, view_conditions in chosen:
            cached = None
            if store:
                named = {name: encoder for name, encoder in (("dino", encoders.dino), ("sam", encoders.sam)) if encoder}
                paths = {name: store.path(pair.photo, encoder, view) for name, encoder in named.items()}
                for name in (name for name, path in paths.items() if not path.exists()):
                    scene.features(named[name], view)
                cached = paths, _target(pair.mask, view, encoders.target_size)
            samples.append(Sample(pairs, index, view, view_conditions, cached))
    return samples


class SegmenterSamples(Dataset[dict[str, torch.Tensor]]):
    def __init__(self, samples: Sequence[Sample], encoders: Encoders, condition_width: int | None) -> None:
        self.samples, self.encoders, self.condition_width = samples, encoders, condition_width

    def __getitem__(self, key: tuple[int, int]) -> dict[str, torch.Tensor]:
        sample, item = self.samples[key[0]], {}
        if sample.cached:
            paths, target = sample.cached
            for name, path in paths.items():
                item |= {
                    f"{name}/{level}": torch.from_numpy(array) for level, array in enumerate(FeatureStore.read(path))
                }
        else:
            pair = sample.pairs[sample.index]
            target = _target(pair.mask, sample.view, self.encoders.target_size)
            for name, encoder in (("dino", self.encoders.dino), ("sam", self.encoders.sam)):
                if encoder:
                    item[f"{name} pixels"] = normalise(sample.view.render(pair.photo.working, encoder.size)[None])[0]
        if self.condition_width:
            item["conditions"] = (
                torch.zeros(2, self.condition_width) if sample.conditions is None else sample.conditions
            )
        return item | {"target": torch.tensor(target)[None] / 255}


def _target(mask: np.ndarray, view: View, size: int) -> np.ndarray:
    return view.render(Image.fromarray(mask * np.uint8(255)), size, Image.Resampling.BILINEAR)
