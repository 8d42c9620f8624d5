"""What each network learns from. Samples hold no encoder and no decoded photo, so a spawned worker can take them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset

from camo_space.data.pairs import Pair, PairSet
from camo_space.errors import CamoSpaceError
from camo_space.imaging.crops import box_around
from camo_space.imaging.scenes import Encoder, Scene, read_features
from camo_space.imaging.views import WHOLE, Box, View

Batch = dict[str, torch.Tensor]
Key = tuple[int, int]
"""A sample's index, and the step that asks for it."""


class Samples(Dataset[Batch], ABC):
    @abstractmethod
    def __len__(self) -> int: ...


def features_file(scene: Scene, encoder: Encoder, view: View) -> Path:
    """In the scene's store, made now if it is missing or damaged."""
    assert scene.store
    scene.features(encoder, view)
    return scene.store.path(scene.photo, encoder, view)


def _features_in(file: Path) -> list[torch.Tensor]:
    if (features := read_features(file)) is None:
        raise CamoSpaceError(f"{file} was deleted or damaged during the run. Run the same command again to resume.")
    return list(map(torch.from_numpy, features))


def target_of(mask: np.ndarray, view: View, size: int) -> np.ndarray:
    return view.render(Image.fromarray(mask * np.uint8(255)), size, Image.Resampling.BILINEAR)


@dataclass(frozen=True)
class SegmenterSample:
    pair: Pair
    views: dict[str, View]
    """What "sam" and "dino" see."""
    conditions: np.ndarray | None
    cached: dict[str, tuple[Path, np.ndarray]]
    """For each encoder, its features' file and its view's target. Empty where the encoders run at every step."""

    @property
    def window(self) -> Box:
        """SAM's view, as a box within DINOv2's."""
        view = self.views["sam"]
        if self.views["dino"] == view:
            return WHOLE
        left, top, right, bottom = view.crop
        return (1 - right, top, 1 - left, bottom) if view.flip else view.crop


@dataclass(frozen=True)
class SegmenterSamples(Samples):
    """A view's features, or its pixels, with its target and CLIP's conditions."""

    samples: Sequence[SegmenterSample]
    sizes: Mapping[str, int]
    """Of each encoder's input."""
    condition_width: int | None

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, key: Key) -> Batch:
        sample = self.samples[key[0]]
        # A copy of the pair, so that what it decodes is freed with it.
        item, pair = {"window": torch.tensor(sample.window)}, replace(sample.pair)
        for name, size in self.sizes.items():
            if sample.cached:
                file, target = sample.cached[name]
                item |= {f"{name}/{level}": features for level, features in enumerate(_features_in(file))}
            else:
                target = target_of(pair.mask, sample.views[name], self.sizes["sam"])
                item[f"{name} pixels"] = torch.tensor(sample.views[name].render(pair.photo.working, size))
            item[f"{name} target"] = torch.tensor(target)[None] / 255
        if self.condition_width:
            blank = sample.conditions is None
            item["conditions"] = torch.zeros(2, self.condition_width) if blank else torch.tensor(sample.conditions)
        return item


@dataclass(frozen=True)
class PromptSamples(Samples):
    """A random view of a photo, with the all-one or the true mask, half the time each."""

    pairs: PairSet
    classes: Sequence[str]
    size: int
    seed: int
    cached: Sequence[Sequence[tuple[View, Path]]] = ()
    """Each pair's views, with the files of their stems. Without them, pixels of a random crop are given."""

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, key: Key) -> Batch:
        pair, random = self.pairs[key[0]], np.random.default_rng([self.seed, *key])
        if self.cached:
            views = self.cached[key[0]]
            view, file = views[int(random.integers(len(views)))]
            item = {"stem": _features_in(file)[0]}
        else:
            view = View(box_around(*random.uniform(0, 1, 2), *random.uniform(0.6, 1, 2)), bool(random.random() < 0.5))
            item = {"pixels": torch.tensor(view.render(pair.photo.working, self.size))}
        alpha = torch.tensor(view.coverage(pair.mask, self.size))
        label = torch.tensor(self.classes.index(pair.label or ""))
        return item | {"alpha": alpha if random.random() < 0.5 else torch.ones_like(alpha), "class": label}


@dataclass(frozen=True)
class ClickSamples(Samples):
    """A click's grids, turned by a random number of quarters."""

    grids: Sequence[np.ndarray]
    seed: int

    def __len__(self) -> int:
        return len(self.grids)

    def __getitem__(self, key: Key) -> Batch:
        quarters = int(np.random.default_rng([self.seed, *key]).integers(4))
        return {"grids": torch.tensor(self.grids[key[0]]).float().rot90(quarters, (1, 2))}
