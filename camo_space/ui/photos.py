"""The photos that visitors are looking at, with their passes and latest results, in bounded memory."""

import threading
from collections import OrderedDict
from functools import cached_property
from pathlib import Path

from PIL import Image

from camo_space.imaging import drawing
from camo_space.imaging.photos import Photo, load_photo
from camo_space.imaging.scenes import Scene
from camo_space.results import Segmentation
from camo_space.ui.models import Job, Models

PREVIEW_SIDE = 800
PANEL_SIDE = 480
# A class of thirty fits, with room to spare. A photo that has dropped out is read and encoded again.
MAX_PHOTOS = 40
MAX_BYTES = 512 * 2**20
KEPT_RESULTS = 6


class OpenPhoto:
    def __init__(self, photo: Photo, credit: str = "") -> None:
        self.photo, self.credit, self.scene = photo, credit, Scene(photo)
        self._results: dict[Job, Segmentation] = {}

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
        return self.scene.nbytes + original + 4 * self.photo.working.width * self.photo.working.height

    def answer(self, models: Models, *jobs: Job) -> list[Segmentation]:
        """An undo, a download or a second visitor on the same example runs no model."""
        results = dict(self._results)
        if missing := [job for job in jobs if job not in results]:
            results |= zip(missing, models.run(self.scene, missing), strict=True)
        latest = sorted(results, key=lambda job: job in jobs)[-KEPT_RESULTS:]
        self._results = {job: results[job] for job in latest}
        return [results[job] for job in jobs]


class OpenUploads:
    """Keyed by the upload's path, which holds a salted hash of its content: nothing is read twice."""

    def __init__(self) -> None:
        self._photos: OrderedDict[Path, OpenPhoto] = OrderedDict()
        self._lock = threading.Lock()

    def open(self, path: Path) -> OpenPhoto:
        with self._lock:
            opened = self._photos.pop(path, None) or OpenPhoto(load_photo(path, name=path.name))
            room = MAX_BYTES - opened.nbytes
            while self._photos and (
                len(self._photos) >= MAX_PHOTOS or sum(other.nbytes for other in self._photos.values()) > room
            ):
                self._photos.popitem(last=False)
            self._photos[path] = opened
            return opened

    def forget_deleted(self) -> None:
        with self._lock:
            self._photos = OrderedDict((path, opened) for path, opened in self._photos.items() if path.exists())
