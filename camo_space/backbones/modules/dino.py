"""DINOv2 through transformers."""

import torch
from transformers import Dinov2Model

from camo_space.artifacts.catalog import Backbone
from camo_space.backbones.modules.weights import PixelEncoder, load_pretrained, normalise

# Shares of the depth: layers 8, 10 and 12 of twelve.
TAPS = (2 / 3, 5 / 6, 1)


class PatchFeatures(PixelEncoder):
    """Gives B x patches x width at each tap, after the final layer norm."""

    def __init__(self, backbone: Backbone, size: int, device: str) -> None:
        super().__init__(size)
        self.model = load_pretrained(Dinov2Model, backbone, device)

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        layers = self.model.encoder.layer
        depths = [round(share * len(layers)) for share in TAPS]
        tokens, tapped = self.model.embeddings(normalise(pixels)), {}
        for depth, layer in enumerate(layers, start=1):
            tokens = layer(tokens)
            if depth in depths:
                tapped[depth] = self.model.layernorm(tokens[:, 1:])
        return tuple(tapped[depth] for depth in depths)
