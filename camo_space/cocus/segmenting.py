"""A trained segmenter's two steps on a scene: where the object is, and its outline."""

import functools
import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from camo_space.artifacts.manifests import SegmenterManifest
from camo_space.artifacts.storage import Artifact
from camo_space.backbones.dino import dino_encoder
from camo_space.backbones.sam import map_inputs, sam_encoder
from camo_space.imaging.regions import sigmoid
from camo_space.imaging.scenes import Features, Scene
from camo_space.imaging.views import PLAIN, WHOLE, View
from camo_space.runtime.devices import Runtime
from camo_space.runtime.networks import ImageEncoder, Network


@dataclass(frozen=True, eq=False)
class Location:
    evidence: float
    """That anything is there. The segmenter's calibration turns it into a confidence."""
    coarse_map: np.ndarray | None
    """In 0..1, a cell a patch. None from a segmenter without DINOv2."""


@dataclass(frozen=True, eq=False)
class Tracing:
    """Logits over SAM's view, the photo's way round."""

    mask: np.ndarray
    edge: np.ndarray | None = None


class Segmenter:
    def __init__(self, model: Artifact[SegmenterManifest], runtime: Runtime) -> None:
        self.model, self.design = model, (design := model.manifest.design)

        def part(name: str) -> dict[str, Any]:
            return {
                "name": f"{model.digest}/{design.model_dump_json(exclude={'close_view'})}/{name}",
                "runtime": runtime,
                "build": functools.partial(_module, name, design, model.tensors, model.source),
                "backbones": tuple(filter(None, (design.sam, design.dino))),
            }

        self.dino = dino_encoder(design.dino, design.dino_size, runtime) if design.dino else None
        self.sam = sam_encoder(design.sam, design.sam_size, runtime)
        if design.encoder_adapters:
            # The adapters' high pass has no form in ONNX.
            self.sam = ImageEncoder(**part("AdaptedEncoder"), size=design.sam_size, convertible=False)
        self._locator, self._outliner = Network(**part("Locator")), Network(**part("Outliner"))
        self.networks = [*([self.dino, self._locator] if self.dino else []), self.sam, self._outliner]

    def is_guided_by(self, prompts_digest: str) -> bool:
        """Conditions from other prompts than those of its training would mislead it."""
        return self.model.manifest.prompts_digest == prompts_digest

    def locate(self, scene: Scene, view: View = PLAIN) -> Location:
        if self.dino is None:
            return Location(self._decode(scene, view, view, None)[0].item(), None)
        _, logits, presence = self._locate(scene, view)
        return Location(presence.item(), sigmoid(logits))

    def trace(self, scene: Scene, look: View, *, look_again: bool, conditions: np.ndarray | None) -> Tracing:
        """SAM sees `look`. DINOv2 guides it from the whole photo or, with `look_again`, from that view."""
        _, *grids = self._decode(scene, look, look if look_again else PLAIN, conditions)
        return Tracing(*map(look.oriented, grids))

    def _locate(self, scene: Scene, view: View) -> Features:
        dino = self.dino
        assert dino
        return scene.cached(
            (self._locator.key, view), lambda: self._locator.run(taps=np.stack(scene.features(dino, view)))
        )

    def _decode(self, scene: Scene, look: View, guide: View, conditions: np.ndarray | None) -> Features:
        # Zeros stand for no CLIP.
        conditions = np.zeros((2, self.design.condition_width or 0), np.float32) if conditions is None else conditions

        def decode() -> Features:
            inputs = map_inputs(scene.features(self.sam, look))
            if self.dino:
                inputs["guide"] = self._locate(scene, guide)[0]
                inputs["window"] = np.array([WHOLE if guide == look else look.crop])
            if self.design.condition_width:
                inputs["conditions"] = conditions[None]
            return self._outliner.run(**inputs)

        return scene.cached((self._outliner.key, look, guide, hashlib.sha256(conditions.tobytes()).digest()), decode)


def _module(name: str, *arguments: Any) -> Any:
    from camo_space.cocus.modules import segmenter

    return getattr(segmenter, name)(*arguments)
