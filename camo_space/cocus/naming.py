"""Naming an object from a vocabulary, with the mask as a guide."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import normalize
from tqdm import tqdm

from camo_space.artifacts.manifests import PromptsManifest
from camo_space.artifacts.storage import Artifact
from camo_space.backbones.clip import load_clip
from camo_space.backbones.runtime import Runtime
from camo_space.cocus.prompt_learner import PromptLearner
from camo_space.cocus.stored import check_backbones, restore
from camo_space.errors import CamoSpaceError
from camo_space.files import cache_folder
from camo_space.imaging.crops import bounding_box, snapped, square_around
from camo_space.imaging.scenes import FeatureStore, Scene
from camo_space.imaging.views import PLAIN, View

# A close view is a square this many times the object's longer side.
CLOSE_SCALE = 1.2
CLOSE_LEAST = 0.1
CLOSE_STEPS = 64
# The close view counts this many times as much as the whole photo.
CLOSE_WEIGHT = 2.0
# A name fits when its cosine is at most this far below the best stored name's. Chosen on cod-val.
FIT_MARGIN = 0.04
# The stored names' tensor, in a prompts artifact.
EMBEDDINGS = "vocabulary"
TEXT_BATCH = 16
REMEMBERED_NAMES = 10_000
# A vocabulary with this many new names is worth keeping on disk for the next run.
SAVED_FROM = 50


def close_view(mask: np.ndarray, photo_size: tuple[int, int]) -> View:
    return View(snapped(square_around(bounding_box(mask), photo_size, CLOSE_SCALE, CLOSE_LEAST), CLOSE_STEPS))


def combine(whole: torch.Tensor, close: torch.Tensor) -> torch.Tensor:
    return normalize(whole + CLOSE_WEIGHT * close, dim=-1)


@dataclass(frozen=True)
class Naming:
    scores: dict[str, float]
    """Best first."""
    fits: bool


class Namer:
    """CLIP with its trained prompts. The text tower runs only for names that it has not met."""

    def __init__(self, learner: PromptLearner, stored: dict[str, torch.Tensor], digest: str, runtime: Runtime) -> None:
        self.learner, self.digest, self.device = learner, digest, runtime.device
        self.encoder = learner.stem_encoder(runtime)
        self._stored = stored
        self._reference = torch.stack(list(stored.values()))
        self._remembered: OrderedDict[str, torch.Tensor] = OrderedDict()
        self._lock = threading.Lock()

    def unread(self, names: Sequence[str]) -> list[str]:
        """Those that the text tower would have to run for."""
        return [name for name in names if name.lower() not in self._stored and name.lower() not in self._remembered]

    def text_embeddings(self, names: Sequence[str]) -> torch.Tensor:
        keys = [name.lower() for name in names]
        with self._lock:
            known = {key: self._remembered[key] for key in keys if key in self._remembered} | self._stored
        if new := [key for key in keys if key not in known]:
            known |= dict(zip(new, self._encode_names(new), strict=True))
            with self._lock:
                self._remembered.update((key, known[key].clone()) for key in new)
                while len(self._remembered) > REMEMBERED_NAMES:
                    self._remembered.popitem(last=False)
        return torch.stack([known[key] for key in keys])

    @torch.no_grad()
    def image_embedding(self, scene: Scene, view: View = PLAIN, mask: np.ndarray | None = None) -> torch.Tensor:
        """`mask` covers the whole photo, at any resolution."""
        key = (f"{self.encoder.key}/{self.digest}", view)
        if mask is None and key in scene.passes:
            return torch.from_numpy(scene.passes[key][0])
        stem = torch.from_numpy(scene.features(self.encoder, view)[0])[None].to(self.device).float()
        alpha = None if mask is None else torch.tensor(view.coverage(mask, self.encoder.size), device=self.device)[None]
        embedding = self.learner.encode_image(stem, alpha)[0].cpu()
        if mask is None:
            scene.passes[key] = (embedding.numpy(),)
        return embedding

    def conditions(self, scene: Scene, names: Sequence[str]) -> torch.Tensor:
        """The best name's embedding and the photo's, for the segmenter (equation 2)."""
        texts, image = self.text_embeddings(names), self.image_embedding(scene)
        return torch.stack([texts[(texts @ image).argmax()], image])

    def object_embedding(self, scene: Scene, mask: np.ndarray, naming: str) -> torch.Tensor:
        if naming in ("whole", "alpha"):
            return self.image_embedding(scene, PLAIN, mask if naming == "alpha" else None)
        view = close_view(mask, scene.photo.size)
        if naming == "crop":
            return self.image_embedding(scene, view)
        return combine(self.image_embedding(scene), self.image_embedding(scene, view, mask))

    def name(self, embedding: torch.Tensor, names: Sequence[str]) -> Naming:
        cosines = self.text_embeddings(names) @ embedding
        probabilities = (self.learner.clip.logit_scale * cosines).softmax(dim=0).tolist()
        scores = {
            names[index]: probabilities[index] for index in cosines.argsort(descending=True, stable=True).tolist()
        }
        return Naming(scores, bool(cosines.max() >= (self._reference @ embedding).max() - FIT_MARGIN))

    def _encode_names(self, names: list[str]) -> torch.Tensor:
        path = cache_folder() / "names" / hashlib.sha256(repr((self.digest, names)).encode()).hexdigest()
        if path.exists():
            return torch.from_numpy(FeatureStore.read(path)[0])
        embeddings = encode_names(self.learner, names)
        if len(names) >= SAVED_FROM:
            FeatureStore.write(path, (embeddings.numpy(),))
        return embeddings


def load_namer(prompts: Artifact[PromptsManifest], runtime: Runtime) -> Namer:
    manifest, design, tensors = prompts.manifest, prompts.manifest.design, dict(prompts.tensors)
    check_backbones(prompts, [design.clip])
    clip, embeddings = load_clip(design.clip, runtime.device), tensors.pop(EMBEDDINGS, np.empty(0))
    if design.first_block + design.depth > clip.depth or embeddings.shape != (len(manifest.vocabulary), clip.width):
        raise CamoSpaceError(f"{prompts.source} does not match its backbone {design.clip.repo}. Train it again.")
    learner = PromptLearner(design, clip).to(runtime.device)
    restore(learner, tensors, prompts.source)
    stored = dict(zip(map(str.lower, manifest.vocabulary), torch.tensor(embeddings).float(), strict=True))
    return Namer(learner, stored, prompts.digest, runtime)


@torch.no_grad()
def encode_names(learner: PromptLearner, names: Sequence[str]) -> torch.Tensor:
    starts = tqdm(range(0, len(names), TEXT_BATCH), "Reading names", unit="batch", delay=3, leave=False, disable=None)
    return torch.cat(
        [learner.encode_text(learner.text_stem(names[start : start + TEXT_BATCH])).cpu() for start in starts]
    )
