"""The tasks cos and ovcos: the adapted SAM alone, and COCUS's whole cascade."""

import dataclasses
import logging
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.special import expit

from camo_space.artifacts.manifests import PromptsManifest, SegmenterManifest
from camo_space.backbones.clip import load_text_tower
from camo_space.backbones.dino import dino_encoder
from camo_space.backbones.runtime import ImageEncoder, choose_runtime
from camo_space.cocus.adapters import Located
from camo_space.cocus.decoder import Decoded
from camo_space.cocus.naming import Namer, load_namer
from camo_space.cocus.segmenter import AdaptedSam
from camo_space.cocus.stored import check_backbones, restore
from camo_space.errors import CamoSpaceError
from camo_space.hub.sources import Source, load_artifact
from camo_space.imaging import regions
from camo_space.imaging.crops import within
from camo_space.imaging.outlines import resize_map
from camo_space.imaging.scenes import Features, Scene
from camo_space.imaging.views import PLAIN, WHOLE, View
from camo_space.labels import DEFAULT_VOCABULARY, read_labels
from camo_space.options import Options
from camo_space.pipelines.base import PLAINLY_EMPTY, Pipeline
from camo_space.pipelines.drafts import CANVAS, Draft, blended
from camo_space.results import FoundObject, Stages

# Low, so that the close view leaves out nothing that may belong to the object.
CLOSE_LEVEL = 0.2
CLOSE_PEAK_SHARE = 0.25
# Outside the close view only the coarse map speaks, and never loudly enough to enter the mask.
UNSEEN_WEIGHT = 0.45
EDGE_CANVAS = 224
# Under `accurate`, SAM sees the mirror image this much larger. Chosen on cod-val.
FINER = 1.5
# Between these logits of presence a photo is doubtful, and may hide something too small for one pass to show.
DOUBTFUL = (-5.0, 4.0)

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class Survey:
    """Whether anything is there and, from a segmenter with DINOv2, roughly where."""

    evidence: float
    located: Located | None = None
    coarse: np.ndarray | None = None


class CosPipeline(Pipeline):
    task = "cos"
    defaults = Options()

    def __init__(self, preset: str, model: Source | None, device: str | None) -> None:
        super().__init__(preset, choose_runtime(device))
        self.model = load_artifact(f"sam-{preset}" if model is None else model, SegmenterManifest)
        # The two bundled segmenters err on different photos, so their mean beats either.
        self._partner = CosPipeline("fast", None, device) if preset == "accurate" and model is None else None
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
        return self._network.sam_encoder(self.runtime, self.model.digest, self.model.manifest.design.sam_size)

    @cached_property
    def _finer_sam(self) -> ImageEncoder:
        """Only a segmenter that learned from crops has met objects at this scale."""
        design = self.model.manifest.design
        size = min(1024, 32 * round(FINER * design.sam_size / 32)) if design.close_view else design.sam_size
        return self._network.sam_encoder(self.runtime, self.model.digest, size)

    def load(self) -> None:
        super().load()
        if self._partner:
            self._partner.load()

    def evidence(self, scene: Scene, view: View) -> float:
        """What the segmenter's calibration turns into a confidence."""
        return self._survey(scene, view).evidence

    def _digests(self) -> list[str]:
        own = [self.model.digest, self.model.manifest.calibration.model_dump_json()]
        return own + (self._partner._digests() if self._partner else [])

    def _encoders(self, options: Options) -> list[ImageEncoder]:
        return [self._dino, self._sam] if self._dino else [self._sam]

    def _close_encoders(self, look: View, options: Options) -> tuple[ImageEncoder, ImageEncoder | None]:
        return self._sam_of(look), self._dino

    def _sam_of(self, look: View) -> ImageEncoder:
        return self._finer_sam if look.flip else self._sam

    def _encode(self, scenes: Sequence[Scene], options: Options) -> None:
        super()._encode(scenes, options)
        if self._partner:
            self._partner._encode(scenes, options)

    def _conditions(self, scene: Scene, options: Options) -> torch.Tensor | None:
        return None

    def _batch_of_one(self, features: Features) -> list[torch.Tensor]:
        return [torch.from_numpy(array)[None].to(self.runtime.device).float() for array in features]

    def _locate(self, scene: Scene, view: View) -> Located | None:
        return self._network.locate(self._batch_of_one(scene.features(self._dino, view))) if self._dino else None

    @torch.no_grad()
    def _survey(self, scene: Scene, view: View = PLAIN) -> Survey:
        if not (located := self._locate(scene, view)):
            maps = self._batch_of_one(scene.features(self._sam, view))
            return Survey(float(self._network(maps, None, None).object_score))
        evidence, logits = float(located.presence), _array(located.coarse)
        coarse = expit(logits)
        if self.model.manifest.design.rechecks and DOUBTFUL[0] < evidence < DOUBTFUL[1]:
            # Mirrored, so that it is more of a second opinion.
            peak = View(regions.around_peak(logits), flip=True)
            closer = self._locate(scene, View(within(view.crop, peak.crop), flip=True))
            if closer and closer.presence > evidence:
                evidence, coarse = float(closer.presence), resize_map(coarse, (2 * len(coarse),) * 2)
                inside = regions.area_of(peak, coarse)
                np.maximum(inside, _probabilities(closer.coarse, peak, inside), out=inside)
        return Survey(evidence, located, coarse)

    def _close_view(self, scene: Scene) -> View:
        return self._view_of(self._survey(scene))

    def _view_of(self, survey: Survey) -> View:
        if survey.coarse is None or not self.model.manifest.design.close_view:
            return PLAIN
        return regions.close_view(survey.coarse, min(CLOSE_LEVEL, CLOSE_PEAK_SHARE * survey.coarse.max()))

    def _draft(self, scene: Scene, options: Options) -> Draft:
        own = self._own_draft(scene, options)
        return blended(own, self._partner._draft(scene, options)) if self._partner else own

    @torch.no_grad()
    def _own_draft(self, scene: Scene, options: Options) -> Draft:
        survey, side = self._survey(scene), max(CANVAS, self._sam.size)
        confidence, coarse = self.model.manifest.calibration.confidence(survey.evidence), survey.coarse
        soft_map = np.zeros((side, side), np.float32) if coarse is None else resize_map(coarse, (side, side))
        if coarse is not None and confidence < PLAINLY_EMPTY:
            return Draft(soft_map, confidence, Stages(coarse))
        close, conditions = self._view_of(survey), self._conditions(scene, options)
        answers = {look: self._decode(scene, look, survey, conditions) for look in self._looks(close)}
        soft_map *= UNSEEN_WEIGHT
        seen = regions.area_of(close, soft_map)
        seen[:] = np.mean([_probabilities(answer.mask, look, seen) for look, answer in answers.items()], axis=0)
        edge_map = None
        if (edge := answers[close].edge) is not None:
            edge_map = np.zeros((EDGE_CANVAS, EDGE_CANVAS), np.float32)
            seen = regions.area_of(close, edge_map)
            seen[:] = _probabilities(edge, close, seen)
        return Draft(soft_map, confidence, Stages(coarse, edge_map), close)

    def _decode(self, scene: Scene, look: View, survey: Survey, conditions: torch.Tensor | None) -> Decoded:
        maps, located, window = self._batch_of_one(scene.features(self._sam_of(look), look)), survey.located, look.crop
        if self._looks_again(look) and look != PLAIN:
            located, window = self._locate(scene, look), WHOLE
        return self._network(maps, located, conditions, maps[0].new_tensor([window]))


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


def _probabilities(logits: torch.Tensor, view: View, like: np.ndarray) -> np.ndarray:
    """A view's logits, the photo's way round and at the size of `like`."""
    return expit(resize_map(view.oriented(_array(logits)), like.shape[::-1]))
