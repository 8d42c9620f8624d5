"""DINOv2: one feature vector for each 14 x 14 patch."""

import functools
import math
from typing import Any

import numpy as np

from camo_space.artifacts.catalog import Backbone
from camo_space.imaging.scenes import Features
from camo_space.runtime.devices import Runtime
from camo_space.runtime.networks import ImageEncoder


def dino_encoder(backbone: Backbone, size: int, runtime: Runtime) -> ImageEncoder:
    """Gives patches x width at three depths. Retrieval reads the last, the segmenter all three."""
    build = functools.partial(_module, backbone, size)
    return ImageEncoder(name=f"{backbone}/{size}", size=size, runtime=runtime, build=build, backbones=(backbone,))


def patch_grid(features: Features) -> np.ndarray:
    """The last layer as side x side x width, in float32."""
    patches = features[-1].astype(np.float32)
    return patches.reshape(math.isqrt(len(patches)), -1, patches.shape[1])


def _module(backbone: Backbone, size: int, device: str) -> Any:
    from camo_space.backbones.modules.dino import PatchFeatures

    return PatchFeatures(backbone, size, device)
