"""The photos that visitors are looking at, with their passes and latest results, in bounded memory."""

import threading
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

from cachetools import LRUCache
from PIL import Image

from camo_space.imaging import drawing
from camo_space.imaging.photos import Photo, load_photo
from camo_space.imaging.scenes import Scene
from camo_space.results import Segmentation
from camo_space.ui.models import Job, Models

PREVIEW_SIDE = 800
PANEL_SIDE = 480
# About twenty photos, which keeps the page under 2 GB. One that has dropped out is read and encoded again.
MAX_BYTES = 320 * 2**20
KEPT_RESULTS = 6
# About what a photo's previews and results take.
SMALL_PARTS_BYTES = 6 * 2**20


class OpenPhoto:
    def __init__(
        self, photo: Photo, credit: str = "", *, grown: Callable[["OpenPhoto"], None] = lambda _: None
    ) -> None:
        self.photo, self.credit, self.scene, self._grown = photo, credit, Scene(photo), grown
        self.has_accurate_passes = False
        self._results: LRUCache[Job, Segmentation] = LRUCache(KEPT_RESULTS)
        self._lock = threading.Lock()

    @cached_property
    def preview(self) -> Image.Image:
        return drawing.preview(self.photo, PREVIEW_SIDE)

    @cached_property
    def panel(self) -> Image.Image:
        """For pictures that stand side by side."""
        return drawing.preview(self.photo, PANEL_SIDE)

    @property
    def nbytes(self) -> int:
        original = len(self.photo.original) if isinstance(self.photo.original, bytes) else 0
        working = 4 * self.photo.working.width * self.photo.working.height
        return self.scene.nbytes + original + working + SMALL_PARTS_BYTES

    def answer(self, models: Models, job: Job) -> Segmentation:
        """An undo, a download or a second visitor on the same example runs no model."""
        with self._lock:
            result = self._results.get(job)
        result = result or models.run(self.scene, job)
        with self._lock:
            self._results[job] = result
        self._grown(self)
        return result

    def encode_accurately(self, models: Models) -> None:
        if not self.has_accurate_passes:
            models.encode_accurately(self.scene)
            self.has_accurate_passes = True
            self._grown(self)


class OpenUploads:
    """Keyed by the upload's path, which holds a salted hash of its content: nothing is read twice."""

    def __init__(self) -> None:
        self._photos: LRUCache[Path, OpenPhoto] = LRUCache(MAX_BYTES, lambda opened: min(opened.nbytes, MAX_BYTES))
        self._lock = threading.RLock()

    def open(self, path: Path) -> OpenPhoto:
        with self._lock:
            if path not in self._photos:
                self._keep(path, OpenPhoto(load_photo(path, name=path.name), grown=partial(self._keep, path)))
            return self._photos[path]

    def forget_deleted(self) -> None:
        with self._lock:
            for path in [path for path in self._photos if not path.exists()]:
                del self._photos[path]

    def _keep(self, path: Path, opened: OpenPhoto) -> None:
        """The cache weighs a photo only as it goes in, so it goes in again whenever its scene has grown."""
        with self._lock:
            self._photos.pop(path, None)
            self._photos[path] = opened
