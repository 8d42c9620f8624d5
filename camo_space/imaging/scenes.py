"""A photo with the encoder passes made on it so far, so that none is run twice."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
from safetensors.numpy import load_file, save

from camo_space.files import write_whole
from camo_space.imaging.photos import Photo
from camo_space.imaging.views import PLAIN, View

Features = tuple[np.ndarray, ...]


class Encoder(Protocol):
    @property
    def key(self) -> str:
        """Tells apart everything that changes the output: weights, size and precision."""

    @property
    def size(self) -> int: ...

    def __call__(self, pixels: np.ndarray) -> list[Features]:
        """Encode B x size x size x 3 uint8 pixels."""


@dataclass(frozen=True)
class FeatureStore:
    """Features on disk, for training and evaluation runs that meet the same photos again."""

    folder: Path

    def path(self, photo: Photo, encoder: Encoder, view: View) -> Path:
        name = hashlib.sha256(repr((encoder.key, view.crop, view.flip)).encode()).hexdigest()[:16]
        return self.folder / photo.digest[:24] / f"{name}.safetensors"

    @staticmethod
    def read(path: Path) -> Features:
        arrays = load_file(path)
        return tuple(arrays[str(index)] for index in range(len(arrays)))

    @staticmethod
    def write(path: Path, features: Features) -> None:
        write_whole(path, save({str(index): np.ascontiguousarray(array) for index, array in enumerate(features)}))


@dataclass(eq=False)
class Scene:
    """Any pipeline takes any scene, and adds the passes that it lacks. A scene can be pickled."""

    photo: Photo
    store: FeatureStore | None = None
    passes: dict[tuple[str, View], Features] = field(default_factory=dict, repr=False)

    def features(self, encoder: Encoder, view: View = PLAIN) -> Features:
        encode_together([self], encoder, view)
        return self.passes[encoder.key, view]

    @property
    def nbytes(self) -> int:
        """Memory held by the features."""
        return sum(array.nbytes for features in list(self.passes.values()) for array in features)


def encode_together(scenes: Sequence[Scene], encoder: Encoder, view: View = PLAIN) -> None:
    """Give every scene this pass, running the missing ones as one batch."""
    key = (encoder.key, view)
    for scene in scenes:
        if key not in scene.passes and scene.store and (path := scene.store.path(scene.photo, encoder, view)).exists():
            scene.passes[key] = scene.store.read(path)
    missing = [scene for scene in scenes if key not in scene.passes]
    if not missing:
        return
    pixels = np.stack([view.render(scene.photo.working, encoder.size) for scene in missing])
    for scene, features in zip(missing, encoder(pixels), strict=True):
        scene.passes[key] = features
        if scene.store:
            scene.store.write(scene.store.path(scene.photo, encoder, view), features)
