"""DINOv2: one feature vector for each 14 x 14 patch."""

import functools

import torch
from torch import nn

from camo_space.artifacts.catalog import Backbone
from camo_space.backbones.runtime import ImageEncoder, Runtime
from camo_space.backbones.weights import load_pretrained
from camo_space.concurrency import shared

# Shares of the depth: layers 8, 10 and 12 of twelve. Retrieval reads the last, the segmenter all three.
TAPS = (2 / 3, 5 / 6, 1)


class PatchFeatures(nn.Module):
    """Gives B x patches x width at each tap, after the final layer norm."""

    def __init__(self, backbone: Backbone) -> None:
        from transformers import Dinov2Model

        super().__init__()
        self.model = load_pretrained(Dinov2Model, backbone)

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        layers = self.model.encoder.layer
        depths = [round(share * len(layers)) for share in TAPS]
        tokens, tapped = self.model.embeddings(pixels), {}
        for depth, layer in enumerate(layers, start=1):
            tokens = layer(tokens)
            if depth in depths:
                tapped[depth] = self.model.layernorm(tokens[:, 1:])
        return tuple(tapped[depth] for depth in depths)


@shared
def load_dino(backbone: Backbone, device: str) -> PatchFeatures:
    return PatchFeatures(backbone).eval().to(device)


def dino_encoder(backbone: Backbone, size: int, runtime: Runtime) -> ImageEncoder:
    return ImageEncoder(str(backbone), size, runtime, functools.partial(load_dino, backbone, runtime.device))
