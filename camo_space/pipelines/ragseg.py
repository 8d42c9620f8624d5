"""The task rag-seg: retrieval, prompts, SAM."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image
from scipy.special import expit

from camo_space.artifacts.catalog import DINO_PATCH, SAM_LARGE, SAM_TINY
from camo_space.backbones import sam
from camo_space.backbones.dino import dino_encoder
from camo_space.backbones.runtime import ImageEncoder, choose_runtime
from camo_space.errors import CamoSpaceError
from camo_space.hub.sources import Source
from camo_space.imaging import regions
from camo_space.imaging.outlines import resize_map
from camo_space.imaging.scenes import Scene
from camo_space.imaging.views import PLAIN, View
from camo_space.options import Options, read_options
from camo_space.pipelines.base import PLAINLY_EMPTY, Pipeline
from camo_space.pipelines.drafts import CANVAS, Draft
from camo_space.ragseg import prompts, retrieval
from camo_space.ragseg.database import Database
from camo_space.results import Stages

# Section 4.2 and appendix E.6 of the paper.
PAPER = Options(
    threshold=0.3,
    scoring="nearest",
    top_k=1,
    similarity="ip",
    positive_points=10,
    negative_points=10,
    positive_threshold=0.95,
    negative_threshold=0.005,
    mask_prompt=True,
)
PAPER_SAM_SIZE = 1024
# Chosen on cod-val, as is the blend below.
OURS = Options(
    scoring="fitted",
    positive_points=5,
    negative_points=5,
    positive_threshold=0.7,
    negative_threshold=0.2,
    mask_prompt=True,
)
# The rest of the soft map is the retrieval map, ramped from 0 to 1 over this span around the threshold.
SAM_WEIGHT = 0.85
MAP_RAMP = 0.3
# SAM leaves about this much doubt everywhere when it has no points.
HAZE = 0.08
# A second look at a small region refines the retrieval map, by this weight and at this side.
SECOND_LOOK_WEIGHT = 0.7
FINE_MAP = 128
# SAM's averaged outlines are a little tight, so `accurate` adds this to their logits. Chosen on cod-val.
LENIENCE = 0.5


class RagSegPipeline(Pipeline):
    task = "rag-seg"

    def __init__(self, preset: str, database: Source | Database | None, device: str | None) -> None:
        paper = preset == "paper"
        super().__init__(preset, choose_runtime(device, exact=paper))
        if database is None:
            database = "cod-paper" if paper else "cod"
        self.database = database if isinstance(database, Database) else Database.load(database)
        manifest = self.database.manifest
        recipe = PAPER if paper else dataclasses.replace(OURS, threshold=manifest.threshold)
        self.defaults = dataclasses.replace(recipe, prototypes=manifest.default_size, query_size=manifest.query_size)
        self._sam_backbone = SAM_LARGE if paper else SAM_TINY
        self._sam = sam.sam_encoder(self._sam_backbone, PAPER_SAM_SIZE if paper else sam.FAST_SIZE, self.runtime)
        self._patches = self._dino(self.defaults)

    def resolve(self, **options: Any) -> Options:
        given = read_options(self.task, options).given()
        resolved = dataclasses.replace(self.defaults, **given)
        size = self.database.checked_size(resolved.prototypes)
        if given.get("query_size", 0) % DINO_PATCH:
            raise CamoSpaceError(
                f"query_size is {resolved.query_size}; expected a multiple of {DINO_PATCH}, such as 448."
            )
        paper = self.preset == "paper"
        for name, applies, needs in (
            ("top_k", resolved.scoring == "nearest", "scoring='nearest'"),
            ("similarity", resolved.scoring == "nearest", "scoring='nearest'"),
            ("positive_threshold", resolved.positive_points, "positive_points above 0"),
            ("negative_threshold", resolved.negative_points, "negative_points above 0"),
            ("threshold", resolved.mask_prompt or not paper, "the mask prompt under the paper preset"),
        ):
            if name in given and not applies:
                raise CamoSpaceError(f"{name} applies only with {needs}. Set that, or leave {name} out.")
        if paper and not (resolved.mask_prompt or resolved.positive_points or resolved.negative_points):
            raise CamoSpaceError("With no points and no mask prompt, SAM gets no prompt. Turn one of them on.")
        if resolved.scoring == "fitted":
            return dataclasses.replace(resolved, top_k=None, similarity=None)
        if given.get("top_k", 1) > size:
            raise CamoSpaceError(f"top_k is {resolved.top_k}, but only {size} prototypes are searched. Lower it.")
        similarity = resolved.similarity or ("cosine" if self.database.manifest.space.unit_length else "ip")
        return dataclasses.replace(resolved, top_k=resolved.top_k or 1, similarity=similarity)

    def evidence(self, scene: Scene, view: View, options: Options) -> float:
        """What the database's calibration turns into a confidence. It always reads the fitted map."""
        return retrieval.evidence(self._retrieve(scene, view, dataclasses.replace(options, scoring="fitted")))

    def _dino(self, options: Options) -> ImageEncoder:
        assert options.query_size
        return dino_encoder(self.database.manifest.space.encoder, options.query_size, self.runtime)

    def _digests(self) -> list[str]:
        return [self.database.digest]

    def _encoders(self, options: Options) -> list[ImageEncoder]:
        return [self._dino(options), self._sam]

    def _close_encoders(self, look: View, options: Options) -> tuple[ImageEncoder, ImageEncoder | None]:
        return self._sam, self._dino(options)

    def _is_found(self, confidence: float) -> bool:
        # The paper's recipe has no test for an empty photo: whatever SAM outlines is found.
        return self.preset == "paper" or super()._is_found(confidence)

    def _retrieve(self, scene: Scene, view: View, options: Options) -> np.ndarray:
        return retrieval.retrieve(scene.features(self._dino(options), view)[-1], self.database, options)

    def _maps(self, scene: Scene, view: View, options: Options) -> tuple[np.ndarray, np.ndarray]:
        """The map as retrieved, and as it prompts SAM. The scene keeps the default ones, which every call needs."""
        key = (f"{self.database.digest}/{self._dino(options).key}/{options.scoring}", view)
        usual = options.prototypes == self.defaults.prototypes and options.scoring == "fitted"
        if usual and key in scene.passes:
            return scene.passes[key][0], scene.passes[key][1]
        raw, features = self._retrieve(scene, view, options), scene.features(self._dino(options), view)[-1]
        maps = raw, retrieval.adapt_to_photo(raw, features) if options.scoring == "fitted" else raw
        if usual:
            scene.passes[key] = maps
        return maps

    def _close_view(self, scene: Scene) -> View:
        if self.preset == "paper":
            return PLAIN
        return regions.close_view(self._maps(scene, PLAIN, self.defaults)[1], self.database.manifest.threshold)

    def _draft(self, scene: Scene, options: Options) -> Draft:
        assert options.threshold is not None
        raw, coarse = self._maps(scene, PLAIN, options)
        evidence = retrieval.evidence(raw) if options.scoring == "fitted" else self.evidence(scene, PLAIN, options)
        confidence, paper = self.database.manifest.calibration.confidence(evidence), self.preset == "paper"
        if confidence < PLAINLY_EMPTY and not paper:
            return Draft(resize_map(raw.clip(0, 1), (self._sam.size,) * 2), confidence, Stages(raw.clip(0, 1)))
        close = self._close_view(scene)
        if not regions.holds_parts(close, coarse, options.threshold):
            close = PLAIN
        looks = self._looks(close)
        if self._looks_again(close):
            coarse = resize_map(coarse, (FINE_MAP, FINE_MAP))
            inside = regions.area_of(close, coarse)
            closer = np.mean([look.oriented(self._maps(scene, look, options)[1]) for look in looks], axis=0)
            inside += SECOND_LOOK_WEIGHT * (resize_map(closer, inside.shape[::-1]) - inside)
        attempts = {look: self._attempts(coarse, look, options) for look in looks}
        soft_map = np.zeros((self._sam.size if paper else CANVAS,) * 2, np.float32)
        seen = regions.area_of(close, soft_map)
        answers = [logits for look in looks for logits in self._answers(scene, look, attempts[look])]
        lenience = LENIENCE if self.preset == "accurate" else 0
        for logits in answers:
            seen += expit(resize_map(logits + lenience, seen.shape[::-1])) / len(answers)
        if not paper:
            sharpened = (0.5 + (resize_map(coarse, soft_map.shape) - options.threshold) / MAP_RAMP).clip(0, 1)
            soft_map = SAM_WEIGHT * soft_map + (1 - SAM_WEIGHT) * sharpened
            soft_map = ((soft_map - HAZE) / (1 - 2 * HAZE)).clip(0, 1)
        shown = attempts[close][-1] if attempts[close] else []
        return Draft(soft_map, confidence, _stages(coarse, shown, close, scene.photo.size), close)

    def _attempts(self, coarse: np.ndarray, look: View, options: Options) -> list[prompts.Attempt]:
        prompt_map = look.render(Image.fromarray(coarse), self._sam.size // sam.MASK_STRIDE, Image.Resampling.BILINEAR)
        return (prompts.paper_attempts if self.preset == "paper" else prompts.our_attempts)(prompt_map, options)

    def _answers(self, scene: Scene, look: View, attempts: list[prompts.Attempt]) -> list[np.ndarray]:
        """SAM's logits for each attempt, the photo's way round."""
        if not attempts:
            return []
        decoder = sam.PromptedSam(self._sam_backbone, self.runtime.device, scene.features(self._sam, look))
        return [look.oriented(np.max([decoder.decode(each)[0][0] for each in attempt], axis=0)) for attempt in attempts]


def _stages(coarse: np.ndarray, chosen: Sequence[sam.Prompt], view: View, size: tuple[int, int]) -> Stages:
    left, top, right, bottom = view.crop

    def in_pixels(x: float, y: float) -> tuple[float, float]:
        return (left + x * (right - left)) * size[0], (top + y * (bottom - top)) * size[1]

    points = tuple((*in_pixels(x, y), on_object) for prompt in chosen for x, y, on_object in prompt.points)
    boxes = tuple((*in_pixels(*prompt.box[:2]), *in_pixels(*prompt.box[2:])) for prompt in chosen if prompt.box)
    return Stages(coarse, points=points, boxes_xyxy=boxes)
