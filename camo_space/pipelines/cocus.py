"""The tasks cos and ovcos: the adapted SAM alone, and COCUS's whole cascade."""

import dataclasses
import logging
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.special import expit

from camo_space.backbones.clip import load_text_tower
from camo_space.backbones.dino import dino_encoder
from camo_space.backbones.runtime import ImageEncoder, choose_runtime
from camo_space.cocus.adapters import Located
from camo_space.cocus.decoder import Decoded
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
from camo_space.pipelines.drafts import Draft
from camo_space.results import FoundObject, Stages
from camo_space.scenes import Features, Scene, View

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
        return float(located.presence if located else self._decode(scene, view, None, None).object_score)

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

    def _decode(self, scene: Scene, view: View, located: Located | None, conditions: torch.Tensor | None) -> Decoded:
        return self._network(self._batch_of_one(scene.features(self._sam, view)), located, conditions)

    @torch.no_grad()
    def _draft(self, scene: Scene, view: View, options: Options) -> Draft:
        calibration, canvas = self.model.manifest.calibration, (self._sam.size, self._sam.size)
        located = self._locate(scene, view)
        coarse = expit(_array(located.coarse)) if located else None
        confidence = calibration.confidence(float(located.presence) if located else self.evidence(scene, view))
        if coarse is not None and confidence < PLAINLY_EMPTY:
            return Draft(resize_map(coarse, canvas), confidence, Stages(coarse))
        decoded = self._decode(scene, view, located, self._conditions(scene, options))
        edge = None if decoded.edge is None else expit(_array(decoded.edge))
        return Draft(expit(resize_map(_array(decoded.mask), canvas)), confidence, Stages(coarse, edge))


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
