"""A photo with what the networks have made of it so far, so that nothing is worked out twice."""

import hashlib
import threading
import zlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
import safetensors.numpy
from cachetools import LRUCache

from camo_space.files import write_whole
from camo_space.imaging.photos import Photo
from camo_space.imaging.views import PLAIN, View

Features = tuple[np.ndarray, ...]

# Over twice what the hungriest preset needs. A view takes about 4 MB under `fast`.
MAX_BYTES = 96 * 2**20

# One for all scenes, since a lock cannot be pickled. It is never held while a network runs.
_lock = threading.Lock()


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


def write_features(path: Path, features: Features) -> None:
    tensors = {str(index): np.ascontiguousarray(array) for index, array in enumerate(features)}
    checksums = np.array([zlib.crc32(array.data) for array in tensors.values()])
    write_whole(path, safetensors.numpy.save(tensors | {"checksums": checksums}))


def read_features(path: Path) -> Features | None:
    """None if the file is missing or damaged."""
    try:
        tensors = safetensors.numpy.load_file(path)
        checksums = tensors.pop("checksums").tolist()
        features = tuple(tensors[str(index)] for index in range(len(tensors)))
    except (OSError, KeyError, safetensors.SafetensorError):
        return None
    return features if [zlib.crc32(array.data) for array in features] == checksums else None


def _size(features: Features) -> int:
    return sum(array.nbytes for array in features)


@dataclass(eq=False)
class Scene:
    """Any pipeline takes any scene, and adds what it lacks. What was used longest ago goes first. It can be pickled."""

    photo: Photo
    store: FeatureStore | None = None
    _cache: LRUCache[Hashable, Features] = field(
        default_factory=lambda: LRUCache(MAX_BYTES, _size), init=False, repr=False
    )

    def cached(self, key: Hashable, compute: Callable[[], Features]) -> Features:
        """Do not write to the arrays.

        `key` tells apart all but the photo that changes the answer. A network's own output goes under a tuple that
        starts with the network's key, so that another device's can stand in for it.
        """
        with _lock:
            features = self._cache.get(key)
        if features is None:
            self.remember({key: (features := compute())})
        return features

    def features(self, encoder: Encoder, view: View = PLAIN) -> Features:
        return self.cached((encoder.key, view), lambda: _encoded([self], encoder, view)[0])

    def contents(self) -> dict[Hashable, Features]:
        """All that is cached, for `remember` to give to a scene of the same photo in another process."""
        with _lock:
            return dict(self._cache)

    def remember(self, contents: dict[Hashable, Features]) -> None:
        with _lock:
            self._cache.update({key: features for key, features in contents.items() if _size(features) <= MAX_BYTES})

    @property
    def nbytes(self) -> int:
        """Memory held by the cache."""
        return int(self._cache.currsize)


def encode_together(scenes: Sequence[Scene], encoder: Encoder) -> None:
    """Give every scene this encoder's pass over the whole photo, as one batch."""
    key = (encoder.key, PLAIN)
    missing = [scene for scene in scenes if key not in scene._cache]
    for scene, features in zip(missing, _encoded(missing, encoder, PLAIN), strict=True):
        scene.remember({key: features})


def _encoded(scenes: Sequence[Scene], encoder: Encoder, view: View) -> list[Features]:
    """From each scene's store where it has them, else from the encoder."""
    paths = {scene: scene.store.path(scene.photo, encoder, view) for scene in scenes if scene.store}
    known = {scene: features for scene, path in paths.items() if (features := read_features(path))}
    if missing := [scene for scene in scenes if scene not in known]:
        pixels = np.stack([view.render(scene.photo.working, encoder.size) for scene in missing])
        for scene, features in zip(missing, encoder(pixels), strict=True):
            known[scene] = features
            if scene in paths:
                write_features(paths[scene], features)
    return [known[scene] for scene in scenes]
