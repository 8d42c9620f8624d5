"""The tasks cos and ovcos: the adapted SAM alone, and COCUS's whole cascade."""

import dataclasses
import logging
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.special import expit

from camo_space import regions
from camo_space.backbones.clip import load_text_tower
from camo_space.backbones.dino import dino_encoder
from camo_space.backbones.runtime import ImageEncoder, choose_runtime
from camo_space.cocus.adapters import Located
from camo_space.cocus.naming import Namer, load_namer
from camo_space.cocus.segmenter import AdaptedSam
from camo_space.cocus.stored import check_backbones, restore
from camo_space.errors import CamoSpaceError
from camo_space.hub.artifacts import Source, load_artifact
from camo_space.hub.manifests import PromptsManifest, SegmenterManifest
from camo_space.labels import DEFAULT_VOCABULARY, read_labels
from camo_space.options import Options
from camo_space.outlines import resize_map
from camo_space.pipelines.base import PLAINLY_EMPTY, Pipeline
from camo_space.pipelines.drafts import CANVAS, Draft
from camo_space.results import FoundObject, Stages
from camo_space.scenes import PLAIN, WHOLE, Features, Scene, View

# Low, so that the close view leaves out nothing that may belong to the object.
CLOSE_LEVEL = 0.2
CLOSE_PEAK_SHARE = 0.25
# Outside the close view only the coarse map speaks, and never loudly enough to enter the mask.
UNSEEN_WEIGHT = 0.45
EDGE_CANVAS = 224

logger = logging.getLogger(__name__)


class CosPipeline(Pipeline):
    task = "cos"
    defaults = Options()

    def __init__(self, preset: str, model: Source | None, device: str | None) -> None:
        super().__init__(preset, choose_runtime(device))
        self.model = load_artifact("sam-fast" if model is None else model, SegmenterManifest)
        design = self.model.manifest.design
        check_backbones(self.model, [design.sam, design.dino])
        self._dino = dino_encoder(design.dino, design.dino_size, self.runtime) if design.dino else None
        self._patches = self._dino or self._patches
        if model is not None:
            # Builds the network, so that a user's weights are refused now, not at the first photo.
            _ = self._sam

    @cached_property
    def _network(self) -> AdaptedSam:
        network = AdaptedSam(self.model.manifest.design, self.runtime.device)
        restore(network, self.model.tensors, self.model.source)
        return network

    @cached_property
    def _sam(self) -> ImageEncoder:
        return self._network.sam_encoder(self.runtime, self.model.digest)

    @torch.no_grad()
    def evidence(self, scene: Scene, view: View) -> float:
        """What the segmenter's calibration turns into a confidence."""
        located = self._locate(scene, view)
        if located:
            return float(located.presence)
        return float(self._network(self._batch_of_one(scene.features(self._sam, view)), None, None).object_score)

    def _digests(self) -> list[str]:
        return [self.model.digest, self.model.manifest.calibration.model_dump_json()]

    def _encoders(self, options: Options) -> list[ImageEncoder]:
        return [self._dino, self._sam] if self._dino else [self._sam]

    def _conditions(self, scene: Scene, options: Options) -> torch.Tensor | None:
        return None

    def _batch_of_one(self, features: Features) -> list[torch.Tensor]:
        return [torch.from_numpy(array)[None].to(self.runtime.device).float() for array in features]

    def _locate(self, scene: Scene, view: View) -> Located | None:
        return self._network.locate(self._batch_of_one(scene.features(self._dino, view))) if self._dino else None

    def _close_view(self, located: Located | None) -> View:
        if located is None or not self.model.manifest.design.close_view:
            return PLAIN
        coarse = expit(_array(located.coarse))
        return regions.close_view(coarse, min(CLOSE_LEVEL, CLOSE_PEAK_SHARE * coarse.max()))

    @torch.no_grad()
    def _encode(self, scenes: Sequence[Scene], options: Options) -> None:
        super()._encode(scenes, options)
        for scene in scenes:
            close = self._close_view(self._locate(scene, PLAIN))
            scene.features(self._sam, close)
            if self._dino and close.area <= regions.SECOND_LOOK_AREA:
                scene.features(self._dino, close)

    @torch.no_grad()
    def _draft(self, scene: Scene, view: View, options: Options) -> Draft:
        located, side = self._locate(scene, view), max(CANVAS, self._sam.size)
        coarse = expit(_array(located.coarse)) if located else None
        evidence = float(located.presence) if located else self.evidence(scene, view)
        confidence = self.model.manifest.calibration.confidence(evidence)
        soft_map = np.zeros((side, side), np.float32) if coarse is None else resize_map(coarse, (side, side))
        if coarse is not None and confidence < PLAINLY_EMPTY:
            return Draft(soft_map, confidence, Stages(coarse))
        close = self._close_view(located) if view == PLAIN else PLAIN
        maps = self._batch_of_one(scene.features(self._sam, close if view == PLAIN else view))
        window = close.crop
        if close.area <= regions.SECOND_LOOK_AREA:
            located, window = self._locate(scene, close), WHOLE
        decoded = self._network(maps, located, self._conditions(scene, options), maps[0].new_tensor([window]))
        soft_map *= UNSEEN_WEIGHT
        edge_map = None if decoded.edge is None else np.zeros((EDGE_CANVAS, EDGE_CANVAS), np.float32)
        for canvas, logits in ((soft_map, decoded.mask), (edge_map, decoded.edge)):
            if canvas is not None:
                seen = regions.area_of(close, canvas)
                seen[:] = expit(resize_map(_array(logits), seen.shape[::-1]))
        return Draft(soft_map, confidence, Stages(coarse, edge_map))


class OvcosPipeline(CosPipeline):
    task = "ovcos"
    defaults = Options(labels=DEFAULT_VOCABULARY, naming="close-view")

    def __init__(self, preset: str, model: Source | None, prompts: Source | None, device: str | None) -> None:
        super().__init__(preset, model, device)
        self.prompts = load_artifact("clip-prompts" if prompts is None else prompts, PromptsManifest)
        trained_with = self.model.manifest.prompts_digest
        self._conditioned = trained_with == self.prompts.digest
        if trained_with and not self._conditioned:
            mismatch = f"The model {self.model.source} was trained with other prompts than {self.prompts.source}"
            if model is not None:
                raise CamoSpaceError(f"{mismatch}. Pass the prompts that it was trained with, or use the task cos.")
            logger.warning("%s, so these name the objects but do not guide the mask.", mismatch)
        if prompts is not None:
            _ = self.namer

    @cached_property
    def namer(self) -> Namer:
        return load_namer(self.prompts, self.runtime)

    def resolve(self, **options: Any) -> Options:
        resolved = super().resolve(**options)
        assert resolved.labels is not None
        return dataclasses.replace(resolved, labels=read_labels(resolved.labels))

    def load(self) -> None:
        super().load()
        # ZeroGPU forks a worker for each call, which forgets whatever it loads.
        if self.runtime.device != "cpu":
            load_text_tower(self.namer.learner.clip)

    def _digests(self) -> list[str]:
        return [*super()._digests(), self.prompts.digest]

    def _encoders(self, options: Options) -> list[ImageEncoder]:
        return [*super()._encoders(options), self.namer.encoder]

    def _conditions(self, scene: Scene, options: Options) -> torch.Tensor | None:
        if not self._conditioned:
            return None
        return self.namer.conditions(scene, _names(options))[None].to(self.runtime.device)

    def _named(self, scene: Scene, found: FoundObject, options: Options) -> FoundObject:
        assert options.naming
        embedding = self.namer.object_embedding(scene, found.outline.small_mask(found.index), options.naming)
        naming = self.namer.name(embedding, _names(options))
        return dataclasses.replace(found, label=next(iter(naming.scores)), scores=naming.scores, label_fits=naming.fits)


def _names(options: Options) -> tuple[str, ...]:
    assert isinstance(options.labels, tuple)
    return options.labels


def _array(logits: torch.Tensor) -> np.ndarray:
    return logits[0, 0].cpu().numpy()
