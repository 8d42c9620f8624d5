"""SAM 2.1 through transformers, at any input size that is a multiple of 32."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from camo_space.artifacts.catalog import Backbone
from camo_space.backbones.runtime import ImageEncoder, Runtime
from camo_space.backbones.weights import load_pretrained
from camo_space.concurrency import shared
from camo_space.imaging.scenes import Features
from camo_space.imaging.views import Box

# At 448 px Hiera's 14-cell windows tile the grid exactly; at 512 px padding adds 72% to their cost.
FAST_SIZE = 448
MASK_STRIDE = 4


class ImageFeatures(nn.Module):
    """Gives the decoder's three inputs, at strides 4, 8 and 16, channels first."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return decoder_inputs(self.model, self.model.vision_encoder(pixels).fpn_hidden_states)


def decoder_inputs(model: Any, pyramid: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
    fine, middle, coarse = pyramid
    decoder = model.mask_decoder
    return decoder.conv_s0(fine), decoder.conv_s1(middle), coarse + model.no_memory_embedding.view(1, -1, 1, 1)


@shared
def load_sam(backbone: Backbone, device: str) -> Any:
    from transformers import Sam2Model

    return load_pretrained(Sam2Model, backbone).to(device)


def sam_encoder(backbone: Backbone, size: int, runtime: Runtime) -> ImageEncoder:
    return ImageEncoder(str(backbone), size, runtime, lambda: ImageFeatures(load_sam(backbone, runtime.device)).eval())


def grid_positions(fourier: nn.Module, side: int, device: torch.device) -> torch.Tensor:
    """SAM's position code for a side x side grid, as 1 x C x side x side."""
    centres = (torch.arange(side, device=device) + 0.5) / side
    return fourier(torch.stack(torch.meshgrid(centres, centres, indexing="xy"), dim=-1)).permute(2, 0, 1)[None]


@dataclass(frozen=True, eq=False)
class Prompt:
    """What SAM is told about one object. Coordinates are shares of the view's width and height."""

    points: Sequence[tuple[float, float, bool]] = ()
    """x, y and whether the point is on the object."""
    box: Box | None = None
    mask_logits: np.ndarray | None = None
    """At a quarter of the encoder's input size."""


class PromptedSam:
    """The stock decoder, on one view's features."""

    def __init__(self, backbone: Backbone, device: str, features: Features) -> None:
        self.model, self.device = load_sam(backbone, device), device
        *self.skips, self.image = (torch.from_numpy(array)[None].to(device).float() for array in features)
        self.positions = grid_positions(self.model.shared_image_embedding, self.image.shape[-1], self.image.device)

    @torch.no_grad()
    def decode(self, prompt: Prompt, *, alternatives: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Mask logits (N x H x W) and SAM's estimate of their IoU. N is 3 with `alternatives`, else 1."""
        encoder = self.model.prompt_encoder
        # Meta's predictor passes a box as two points with labels of their own, ahead of the others.
        corners = [(*prompt.box[:2], 2), (*prompt.box[2:], 3)] if prompt.box else []
        sparse = self.image.new_zeros(1, 1, 0, self.image.shape[1])
        if marks := [*corners, *prompt.points]:
            table = torch.tensor(marks, dtype=torch.float32, device=self.device)[None, None]
            sparse, _ = encoder(table[..., :2] * encoder.input_image_size - 0.5, table[..., 2].long(), None, None)
        dense = encoder.no_mask_embed.weight.view(1, -1, 1, 1)
        if prompt.mask_logits is not None:
            dense = encoder.mask_embed(torch.from_numpy(prompt.mask_logits)[None, None].to(self.device).float())
        masks, quality, _, _ = self.model.mask_decoder(
            self.image, self.positions, sparse, dense, alternatives, self.skips
        )
        return masks[0, 0].cpu().numpy(), quality[0, 0].cpu().numpy()
