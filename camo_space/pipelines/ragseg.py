"""The task rag-seg: retrieval, prompts, SAM."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from camo_space.artifacts.catalog import DINO_PATCH
from camo_space.backbones.dino import dino_encoder
from camo_space.backbones.sam import Prompt, PromptedSam, map_inputs, sam_encoder
from camo_space.errors import CamoSpaceError
from camo_space.hub.sources import Source
from camo_space.imaging import regions
from camo_space.imaging.outlines import resize_map
from camo_space.imaging.regions import CANVAS
from camo_space.imaging.scenes import Features, Scene
from camo_space.imaging.views import PLAIN, View
from camo_space.options import Options
from camo_space.pipelines import steps
from camo_space.pipelines.base import Pipeline
from camo_space.pipelines.presets import PRESETS
from camo_space.ragseg import retrieval
from camo_space.ragseg.database import Database
from camo_space.ragseg.prompts import Attempt
from camo_space.results import Segmentation, Stages
from camo_space.runtime.devices import Runtime, choose_runtime
from camo_space.runtime.networks import ImageEncoder, Network

# In the soft map, the retrieval map is ramped from 0 to 1 over this span around the threshold.
MAP_RAMP = 0.3
# A second look at a small region refines the retrieval map, by this weight and at this side.
SECOND_LOOK_WEIGHT = 0.7
FINE_MAP = 128


class RagSegPipeline(Pipeline):
    task = "rag-seg"

    def __init__(self, preset: str, database: Source | Database | None, device: str | Runtime | None) -> None:
        self._plan = plan = PRESETS[preset]
        self.runtime = choose_runtime(device, exact=plan.exact)
        database = plan.database if database is None else database
        self.database = database if isinstance(database, Database) else Database.load(database)
        manifest = self.database.manifest
        own = Options(threshold=manifest.threshold, prototypes=manifest.default_size, query_size=manifest.query_size)
        self.defaults = dataclasses.replace(own, **plan.prompting.defaults.given())
        self._decoder = PromptedSam(plan.sam, plan.sam_size, self.runtime)
        sam = sam_encoder(plan.sam, plan.sam_size, self.runtime)
        super().__init__(plan, self._encoder(self.defaults), sam, [self.database.digest])

    def segment(self, scene: Scene, options: Options) -> Segmentation:
        draft = steps.corrected(self._draft(scene, options), scene, options.points, self.corrector)
        return steps.result_of(draft, scene.photo)

    def _draft(self, scene: Scene, options: Options) -> steps.Draft:
        assert options.threshold is not None
        plan, prompting = self._plan, self._plan.prompting
        if steps.is_flat(scene.photo):
            return steps.BLANK
        retrieved, coarse = self._maps(scene, PLAIN, options)
        confidence = self.database.manifest.calibration.confidence(self.evidence(scene, PLAIN, options))
        if plan.empty_test and confidence < steps.PLAINLY_EMPTY:
            faint = retrieved.clip(0, 1)
            return steps.Draft(resize_map(faint, (plan.sam_size,) * 2), confidence, Stages(faint))

        close = PLAIN
        if plan.looks.close:
            # The default options choose the view, so that no slider causes another pass.
            usual = regions.close_view(self._maps(scene, PLAIN, self.defaults)[1], self.database.manifest.threshold)
            close = usual if regions.holds_parts(usual, coarse, options.threshold) else PLAIN
        looks = plan.looks.at(close)
        if plan.looks.again(close):
            coarse = resize_map(coarse, (FINE_MAP, FINE_MAP))
            inside = regions.area_of(close, coarse)
            closer = np.mean([look.oriented(self._maps(scene, look, options)[1]) for look in looks], axis=0)
            inside += SECOND_LOOK_WEIGHT * (resize_map(closer, inside.shape[::-1]) - inside)

        picture, side = Image.fromarray(coarse), self._decoder.mask_side
        attempts = {
            look: prompting.attempts(look.render(picture, side, Image.Resampling.BILINEAR), options) for look in looks
        }
        answers = [logits for look in looks for logits in self._answers(scene, look, attempts[look])]

        soft_map = np.zeros((max(CANVAS, plan.sam_size),) * 2, np.float32)
        seen = regions.area_of(close, soft_map)
        for logits in answers:
            seen += regions.probabilities(logits + plan.lenience, seen) / len(answers)
        ramped = (0.5 + (resize_map(coarse, soft_map.shape) - options.threshold) / MAP_RAMP).clip(0, 1)
        soft_map += prompting.map_weight * (ramped - soft_map)
        soft_map = ((soft_map - prompting.haze) / (1 - 2 * prompting.haze)).clip(0, 1)
        stages = _stages(coarse, attempts[close][-1] if attempts[close] else [], close, scene.photo.size)
        return steps.Draft(soft_map, confidence, stages, steps.FOUND if plan.empty_test else 0)

    def resolve(self, **options: Any) -> Options:
        resolved = super().resolve(**options)
        size = self.database.checked_size(resolved.prototypes)
        if (resolved.query_size or 0) % DINO_PATCH:
            raise CamoSpaceError(
                f"query_size is {resolved.query_size}; expected a multiple of {DINO_PATCH}, such as 448."
            )
        boxes = self._plan.prompting.boxes
        for name, applies, needs in (
            ("top_k", resolved.scoring == "nearest", "scoring='nearest'"),
            ("similarity", resolved.scoring == "nearest", "scoring='nearest'"),
            ("positive_threshold", resolved.positive_points, "positive_points above 0"),
            ("negative_threshold", resolved.negative_points, "negative_points above 0"),
            ("threshold", resolved.mask_prompt or boxes, "the mask prompt under the paper preset"),
        ):
            if options.get(name) is not None and not applies:
                raise CamoSpaceError(f"{name} applies only with {needs}. Set that, or leave {name} out.")
        if not (boxes or resolved.mask_prompt or resolved.positive_points or resolved.negative_points):
            raise CamoSpaceError("With no points and no mask prompt, SAM gets no prompt. Turn one of them on.")
        if resolved.scoring == "fitted":
            return dataclasses.replace(resolved, top_k=None, similarity=None)
        if (resolved.top_k or 1) > size:
            raise CamoSpaceError(f"top_k is {resolved.top_k}, but only {size} prototypes are searched. Lower it.")
        similarity = resolved.similarity or ("cosine" if self.database.manifest.space.unit_length else "ip")
        return dataclasses.replace(resolved, top_k=resolved.top_k or 1, similarity=similarity)

    @property
    def networks(self) -> list[Network]:
        return [self._dino, self._sam, self._decoder.network]

    def evidence(self, scene: Scene, view: View, options: Options) -> float:
        """What the database's calibration turns into a confidence. It always reads the fitted map."""
        fitted = dataclasses.replace(options, scoring="fitted", top_k=None, similarity=None)
        return retrieval.evidence(self._maps(scene, view, fitted)[0])

    def _encoder(self, options: Options) -> ImageEncoder:
        assert options.query_size
        return dino_encoder(self.database.manifest.space.encoder, options.query_size, self.runtime)

    def _maps(self, scene: Scene, view: View, options: Options) -> Features:
        """The map as retrieved, and as it prompts SAM."""
        encoder = self._encoder(options)

        def retrieve() -> Features:
            patches = scene.features(encoder, view)[-1]
            retrieved = retrieval.retrieve(patches, self.database, options)
            return retrieved, retrieval.adapt_to_photo(retrieved, patches) if options.scoring == "fitted" else retrieved

        search = (options.prototypes, options.scoring, options.top_k, options.similarity)
        return scene.cached((self.database.digest, encoder.key, view, search), retrieve)

    def _answers(self, scene: Scene, look: View, attempts: list[Attempt]) -> list[np.ndarray]:
        """SAM's logits for each attempt, the photo's way round."""
        maps = map_inputs(scene.features(self._sam, look)) if attempts else {}
        masks = ([self._decoder.decode(maps, prompt)[0] for prompt in attempt] for attempt in attempts)
        return [look.oriented(np.max(parts, axis=0)) for parts in masks]


def _stages(coarse: np.ndarray, chosen: Sequence[Prompt], view: View, size: tuple[int, int]) -> Stages:
    def in_pixels(x: float, y: float) -> tuple[float, float]:
        x, y = view.to_photo(x, y)
        return x * size[0], y * size[1]

    points = tuple((*in_pixels(x, y), on_object) for prompt in chosen for x, y, on_object in prompt.points)
    boxes = tuple((*in_pixels(*prompt.box[:2]), *in_pixels(*prompt.box[2:])) for prompt in chosen if prompt.box)
    return Stages(coarse, points=points, boxes_xyxy=boxes, view=view)
