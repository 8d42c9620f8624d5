"""The sentences through which CLIP reads a name."""

from collections.abc import Sequence

import numpy as np

from camo_space.artifacts.manifests import PromptDesign
from camo_space.backbones.clip import ClipFiles

PROMPTED_SENTENCE = "a photo of a {}."


def sentence_forms(design: PromptDesign) -> list[str]:
    """The prompted sentence, then the frozen templates."""
    return list(dict.fromkeys([PROMPTED_SENTENCE, *design.templates]))


def text_inputs(names: Sequence[str], design: PromptDesign, clip: ClipFiles) -> dict[str, np.ndarray]:
    """Token ids and embeddings, as names x forms x context (x width)."""
    forms = sentence_forms(design)
    ids, words = clip.embed([form.replace("{}", name) for name in names for form in forms])
    shape = (len(names), len(forms), ids.shape[1])
    return {"ids": ids.reshape(shape), "words": words.reshape(*shape, -1)}
