"""The task ovcos, COCUS's whole cascade: CLIP guides the adapted SAM, and the mask then guides the naming."""

import dataclasses
import functools
import logging
from typing import Any

from camo_space.artifacts.manifests import PromptsManifest
from camo_space.cocus.naming import Namer
from camo_space.hub.sources import Source, load_artifact
from camo_space.imaging.scenes import Scene
from camo_space.labels import DEFAULT_VOCABULARY, read_labels
from camo_space.options import Options
from camo_space.pipelines import steps
from camo_space.pipelines.cos import CosPipeline, draft_with, trusted
from camo_space.results import Segmentation
from camo_space.runtime.converted import Converted
from camo_space.runtime.devices import Runtime
from camo_space.runtime.networks import Network

logger = logging.getLogger(__name__)


class OvcosPipeline(CosPipeline):
    task = "ovcos"
    defaults = Options(labels=DEFAULT_VOCABULARY, naming="close-view")

    def __init__(self, preset: str, model: Source | None, prompts: Source | None, device: str | Runtime | None) -> None:
        super().__init__(preset, model, device)
        self.prompts = trusted(load_artifact("clip-prompts" if prompts is None else prompts, PromptsManifest))
        self.namer = Namer(self.prompts, self.runtime)
        self._artifacts.append(self.prompts.fingerprint)
        if (main := self.members[0][0].model).manifest.prompts_digest not in (None, self.prompts.digest):
            logger.warning(
                "%s was trained with other prompts than %s, so these name the objects but do not guide the mask.",
                main.source,
                self.prompts.source,
            )
        if prompts is not None:
            # So that a user's prompts are refused now, not at the first photo.
            self.networks[-1].load()

    def segment(self, scene: Scene, options: Options) -> Segmentation:
        names = options.labels
        assert isinstance(names, tuple) and options.naming
        conditions = functools.partial(self.namer.conditions, scene, names)
        drafts = [
            draft_with(segmenter, looks, scene, conditions if segmenter.is_guided_by(self.prompts.digest) else None)
            for segmenter, looks in self.members
        ]
        draft = steps.corrected(steps.blended(drafts), scene, options.points, self.corrector)
        result = steps.result_of(draft, scene.photo)
        named = []
        for found in result.objects:
            embedding = self.namer.object_embedding(scene, result.outline.small_mask(found.index), options.naming)
            naming = self.namer.name(embedding, names)
            best = next(iter(naming.scores))
            named.append(dataclasses.replace(found, label=best, scores=naming.scores, label_fits=naming.fits))
        return dataclasses.replace(result, objects=tuple(named))

    def resolve(self, **options: Any) -> Options:
        resolved = super().resolve(**options)
        assert resolved.labels is not None
        return dataclasses.replace(resolved, labels=read_labels(resolved.labels))

    @property
    def networks(self) -> list[Network]:
        return [*super().networks, self.namer.encoder, self.namer.image_head]

    @property
    def all_networks(self) -> list[Network]:
        return [*super().all_networks, self.namer.text_head]

    @property
    def converted_files(self) -> list[Converted]:
        clip = self.namer.clip
        return [*super().converted_files, clip.facts_file, clip.tokenizer_file, clip.table_file]
