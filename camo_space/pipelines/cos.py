"""The task cos: the adapted SAM alone."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from camo_space.artifacts.catalog import DINO_SMALL, Backbone
from camo_space.artifacts.manifests import SegmenterManifest
from camo_space.artifacts.storage import Artifact
from camo_space.backbones.dino import dino_encoder
from camo_space.backbones.sam import FAST_SIZE
from camo_space.cocus.segmenting import Segmenter
from camo_space.errors import CamoSpaceError
from camo_space.hub.sources import Source, load_artifact
from camo_space.imaging import regions
from camo_space.imaging.outlines import resize_map
from camo_space.imaging.regions import CANVAS, Looks
from camo_space.imaging.scenes import Scene
from camo_space.imaging.views import PLAIN, View
from camo_space.options import Options
from camo_space.pipelines import steps
from camo_space.pipelines.base import Pipeline
from camo_space.pipelines.presets import PRESETS
from camo_space.results import Segmentation, Stages
from camo_space.runtime.devices import Runtime, choose_runtime
from camo_space.runtime.networks import Network

# Low, so that the close view leaves out nothing that may belong to the object.
CLOSE_LEVEL = 0.2
CLOSE_PEAK_SHARE = 0.25
# Outside the close view only the coarse map speaks, and never loudly enough to enter the mask.
UNSEEN_WEIGHT = 0.45
EDGE_CANVAS = 224


class CosPipeline(Pipeline):
    task = "cos"
    defaults = Options()

    def __init__(self, preset: str, model: Source | None, device: str | Runtime | None) -> None:
        plan, runtime = PRESETS[preset], choose_runtime(device)
        if not plan.members:
            raise CamoSpaceError(
                f"For {self.task}, {preset!r} is a training recipe, and no such weights are bundled. "
                "Use the preset fast or accurate, and pass weights trained that way as the model."
            )
        self.members = [
            (Segmenter(trusted(load_artifact(source, SegmenterManifest)), runtime), looks)
            for source, looks in (plan.members if model is None else [(model, plan.looks)])
        ]
        main = self.members[0][0]
        if model is not None:
            # So that a user's weights are refused now, not at the first photo.
            main.networks[-1].load()
        dino = main.dino or dino_encoder(DINO_SMALL, FAST_SIZE, runtime)
        super().__init__(plan, dino, main.sam, [segmenter.model.fingerprint for segmenter, _ in self.members])

    def segment(self, scene: Scene, options: Options) -> Segmentation:
        draft = steps.blended([draft_with(segmenter, looks, scene) for segmenter, looks in self.members])
        draft = steps.corrected(draft, scene, options.points, self.corrector)
        return steps.result_of(draft, scene.photo)

    @property
    def networks(self) -> list[Network]:
        return [network for segmenter, _ in self.members for network in segmenter.networks]

    def evidence(self, scene: Scene, view: View) -> float:
        """What the first segmenter's calibration turns into a confidence."""
        return self.members[0][0].locate(scene, view).evidence


def draft_with(
    segmenter: Segmenter, looks: Looks, scene: Scene, conditions: Callable[[], np.ndarray] | None = None
) -> steps.Draft:
    """One segmenter's answer. CLIP's `conditions` are asked for only if the photo is not plainly empty."""
    if steps.is_flat(scene.photo):
        return steps.BLANK
    location, side = segmenter.locate(scene), max(CANVAS, segmenter.sam.size)
    confidence, coarse = segmenter.model.manifest.calibration.confidence(location.evidence), location.coarse_map
    soft_map = np.zeros((side, side), np.float32) if coarse is None else resize_map(coarse, (side, side))
    if coarse is not None and confidence < steps.PLAINLY_EMPTY:
        return steps.Draft(soft_map, confidence, Stages(coarse))

    close = PLAIN
    if coarse is not None and looks.close and segmenter.design.close_view:
        close = regions.close_view(coarse, min(CLOSE_LEVEL, CLOSE_PEAK_SHARE * coarse.max()))
    guidance = conditions() if conditions else None
    tracings = [
        segmenter.trace(scene, look, look_again=looks.again(look), conditions=guidance) for look in looks.at(close)
    ]

    soft_map *= UNSEEN_WEIGHT
    seen = regions.area_of(close, soft_map)
    seen[:] = np.mean([regions.probabilities(tracing.mask, seen) for tracing in tracings], axis=0)
    edge_map = None
    if (edge := tracings[0].edge) is not None:
        edge_map = np.zeros((EDGE_CANVAS, EDGE_CANVAS), np.float32)
        seen = regions.area_of(close, edge_map)
        seen[:] = regions.probabilities(edge, seen)
    return steps.Draft(soft_map, confidence, Stages(coarse, edge_map, view=close))


def trusted(artifact: Artifact[Any]) -> Artifact[Any]:
    """Someone else's artifact may name Hub repos as its backbones, but no folder of this machine."""
    for _, part in artifact.manifest.design:
        if isinstance(part, Backbone) and artifact.from_hub and Path(part.repo).exists():
            raise CamoSpaceError(
                f"{artifact.source} names the folder {part.repo!r} as a backbone; expected a Hub repo."
            )
    return artifact
