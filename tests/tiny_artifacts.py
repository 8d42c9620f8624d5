"""Well-formed artifacts of a few bytes, for tests that move or check them but run no model."""

import numpy as np

from camo_space.artifacts.catalog import SIGLIP
from camo_space.artifacts.manifests import PromptDesign, PromptsManifest
from camo_space.artifacts.storage import save_artifact

MANIFEST = PromptsManifest(
    design=PromptDesign(clip=SIGLIP, depth=1),
    seen_classes=["crab"],
    vocabulary=["crab"],
    trained_parts=["text prompts"],
)


def save_tiny(folder, value=1.0, **changes):
    return save_artifact(folder, MANIFEST.model_copy(update=changes), {"weights": np.full((4, 8), value, np.float32)})


def value_of(artifact):
    return artifact.tensors["weights"].mean()


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}
