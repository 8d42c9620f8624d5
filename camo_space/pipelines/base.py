"""What the tasks share: reading input, the empty decision, corrections and the result."""

import dataclasses
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, overload

import numpy as np
from PIL import Image

from camo_space.artifacts.catalog import DINO_SMALL, SAM_TINY
from camo_space.backbones import sam
from camo_space.backbones.dino import dino_encoder
from camo_space.backbones.runtime import ImageEncoder, Runtime
from camo_space.clicks.corrections import correct
from camo_space.clicks.vote import GRID, Clicker
from camo_space.imaging import regions
from camo_space.imaging.outlines import MASK_LEVEL, Outline
from camo_space.imaging.photos import Photo, PhotoSource, load_photo
from camo_space.imaging.scenes import Scene, encode_together
from camo_space.imaging.views import PLAIN, View
from camo_space.options import Options, read_options
from camo_space.pipelines.drafts import Draft
from camo_space.results import FoundObject, Segmentation

Input = PhotoSource | Photo | Scene

FOUND = 0.5
# Below this confidence a photo is plainly empty, and SAM is not run on it.
PLAINLY_EMPTY = 0.15
# A frame whose thumbnail spans no more levels than this is a lens cap or a blank, with or without sensor noise.
FLAT_RANGE = 6
FLAT_THUMBNAIL = 96


class Pipeline(ABC):
    """Call it on a photo, a scene or a list of them. It keeps no photo, so threads can share it."""

    task: str
    defaults: Options
    """The options that apply, at their defaults."""

    def __init__(self, preset: str, runtime: Runtime) -> None:
        self.preset, self.runtime = preset, runtime
        # The task's own pass, unless it uses another encoder; then they are made at the first click.
        self._click_sam = sam.sam_encoder(SAM_TINY, sam.FAST_SIZE, runtime)
        self._patches = dino_encoder(DINO_SMALL, sam.FAST_SIZE, runtime)

    @overload
    def __call__(self, photo: Input, **options: Any) -> Segmentation: ...

    @overload
    def __call__(self, photo: list[Any] | tuple[Any, ...] | Iterator[Any], **options: Any) -> list[Segmentation]: ...

    def __call__(self, photo: Any, **options: Any) -> Segmentation | list[Segmentation]:
        """Segment a path, bytes, a PIL image, an array or a scene; a list gives a list. See `Options`."""
        resolved = self.resolve(**options)
        if not isinstance(photo, list | tuple | Iterator):
            return self._segment(_scene_of(photo), resolved)
        photos, results = list(photo), []
        for start in range(0, len(photos), self.runtime.batch):
            scenes = [_scene_of(source) for source in photos[start : start + self.runtime.batch]]
            if len(scenes) > 1:
                self._encode(scenes, resolved)
            results += [self._segment(scene, resolved) for scene in scenes]
        return results

    def encode(self, photo: Input) -> Scene:
        """Run the slow whole-photo passes once. Calls on the scene then run only the cheap part."""
        scene = _scene_of(photo)
        self._encode([scene], self.defaults)
        return scene

    def resolve(self, **options: Any) -> Options:
        """The options, checked and with defaults filled in."""
        return dataclasses.replace(self.defaults, **read_options(self.task, options).given())

    def patch_features(self, scene: Scene, view: View = PLAIN) -> np.ndarray:
        """DINOv2's last layer, as side x side x width."""
        features = scene.features(self._patches, view)[-1].astype(np.float32)
        side = round(len(features) ** 0.5)
        return features.reshape(side, side, -1)

    def draft(self, scene: Scene, options: Options) -> Draft:
        """The method's answer. `options` are resolved."""
        return Draft(np.zeros((1, 1), np.float32), 0.0) if _is_flat(scene.photo) else self._draft(scene, options)

    def clicker(self, scene: Scene, view: View) -> Clicker:
        decoder = sam.PromptedSam(SAM_TINY, self.runtime.device, scene.features(self._click_sam, view))
        if self._looks_again(view):
            patches = self.patch_features(scene, view)
        else:
            patches = regions.area_of(view, self.patch_features(scene))
        return Clicker(decoder, patches, view.render(scene.photo.working, GRID, Image.Resampling.BOX) / np.float32(255))

    def load(self) -> None:
        """Load the backbones without running them."""
        sam.load_sam(SAM_TINY, self.runtime.device)
        close = [encoder for look in self._looks(PLAIN) for encoder in self._close_encoders(look, self.defaults)]
        for encoder in filter(None, [*self._encoders(self.defaults), *close]):
            encoder.load()

    def warm_up(self) -> None:
        """Load the backbones and run them once, so that the first photo is as quick as the rest."""
        self.load()
        self(self.encode(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)))

    @property
    def fingerprint(self) -> str:
        """Changes whenever the same photo and options could give another result."""
        return hashlib.sha256(
            repr((self.task, self.preset, self.runtime.precision, self._digests())).encode()
        ).hexdigest()

    def __repr__(self) -> str:
        return f"pipeline({self.task!r}, preset={self.preset!r}, device={self.runtime.device!r})"

    @abstractmethod
    def _digests(self) -> list[str]:
        """Of the artifacts in use."""

    @abstractmethod
    def _encoders(self, options: Options) -> list[ImageEncoder]:
        """Those that see the whole photo."""

    @abstractmethod
    def _close_encoders(self, look: View, options: Options) -> tuple[ImageEncoder, ImageEncoder | None]:
        """SAM, and the DINOv2 that may look again."""

    @abstractmethod
    def _close_view(self, scene: Scene) -> View:
        """Where SAM looks. The default options decide it, so that no slider causes another pass."""

    @abstractmethod
    def _draft(self, scene: Scene, options: Options) -> Draft:
        """The method itself."""

    def _looks(self, close: View) -> list[View]:
        """The views whose answers are averaged."""
        return [close, View(close.crop, flip=True)] if self.preset == "accurate" else [close]

    def _looks_again(self, close: View) -> bool:
        """Whether DINOv2 sees the close view too."""
        return self.preset == "accurate" or close.area <= regions.SECOND_LOOK_AREA

    def _named(self, scene: Scene, found: FoundObject, options: Options) -> FoundObject:
        return found

    def _is_found(self, confidence: float) -> bool:
        return confidence >= FOUND

    def _encode(self, scenes: Sequence[Scene], options: Options) -> None:
        for encoder in self._encoders(options):
            encode_together(scenes, encoder)
        for scene in scenes:
            for look in self._looks(self._close_view(scene)):
                outlining, finding = self._close_encoders(look, options)
                scene.features(outlining, look)
                if finding and self._looks_again(look):
                    scene.features(finding, look)

    def _segment(self, scene: Scene, options: Options) -> Segmentation:
        draft = self.draft(scene, options)
        soft_map, confidence, found = draft.soft_map, draft.confidence, self._is_found(draft.confidence)
        width, height = scene.photo.size
        clicks = [
            ((x + 0.5) / width, (y + 0.5) / height, on_object)
            for x, y, on_object in options.points or ()
            if 0 <= x < width and 0 <= y < height
        ]
        if any(found or on_object for _, _, on_object in clicks):
            shown = soft_map if found else soft_map.clip(max=MASK_LEVEL - 0.01)
            soft_map = correct(scene, shown, clicks, draft.close, lambda view: self.clicker(scene, view))
            # Whoever clicks on an object has seen it.
            found, confidence = True, 1.0 if any(on_object for _, _, on_object in clicks) else confidence
        outline = Outline.trace(soft_map, scene.photo.size, found=found, clicks=clicks)
        if not outline.count:
            confidence = min(confidence, FOUND - 0.01)
        objects = (
            FoundObject(outline, index, float(outline.soft_map[outline.small_mask(index)].mean()) * confidence)
            for index in range(outline.count)
        )
        named = tuple(self._named(scene, unnamed, options) for unnamed in objects)
        return Segmentation(scene.photo, outline, confidence, named, draft.stages)


def _scene_of(source: Input) -> Scene:
    return source if isinstance(source, Scene) else Scene(load_photo(source))


def _is_flat(photo: Photo) -> bool:
    thumbnail = PLAIN.render(photo.working, FLAT_THUMBNAIL, Image.Resampling.BOX)
    return int(np.ptp(thumbnail, axis=(0, 1)).max()) <= FLAT_RANGE
