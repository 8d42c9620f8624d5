"""SAM 2.1 through transformers."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from transformers import Sam2Model

from camo_space.artifacts.catalog import Backbone
from camo_space.backbones.modules.weights import PixelEncoder, load_pretrained, normalise


def load_sam(backbone: Backbone, device: str) -> Any:
    return load_pretrained(Sam2Model, backbone, device)


class ImageFeatures(PixelEncoder):
    """Gives the decoder's three maps."""

    def __init__(self, backbone: Backbone, size: int, device: str) -> None:
        super().__init__(size)
        self.model = load_sam(backbone, device)

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return decoder_inputs(self.model, self.model.vision_encoder(normalise(pixels)).fpn_hidden_states)


class PromptedDecoder(nn.Module):
    """The stock decoder on one view's maps. The mask is optional through a flag, so that one graph serves all."""

    varying = ("marks",)

    def __init__(self, backbone: Backbone, size: int, alternatives: bool, device: str) -> None:
        super().__init__()
        self.model, self.size, self.alternatives = load_sam(backbone, device), size, alternatives

    def forward(
        self,
        fine: torch.Tensor,
        middle: torch.Tensor,
        coarse: torch.Tensor,
        marks: torch.Tensor,
        mask: torch.Tensor,
        has_mask: torch.Tensor,
    ) -> tuple[torch.Tensor]:
        """`marks` is N x 3: x and y as shares of the view, and SAM's label."""
        encoder, table = self.model.prompt_encoder, marks[None, None]
        sparse = coarse.new_zeros(1, 1, 0, coarse.shape[1])
        if marks.shape[0]:
            sparse, _ = encoder(table[..., :2] * encoder.input_image_size - 0.5, table[..., 2].long(), None, None)
        no_mask = encoder.no_mask_embed.weight.view(1, -1, 1, 1)
        dense = torch.where(has_mask, encoder.mask_embed(mask[None, None]), no_mask)
        positions = grid_positions(self.model.shared_image_embedding, coarse.shape[-1], coarse.device)
        return (self.model.mask_decoder(coarse, positions, sparse, dense, self.alternatives, [fine, middle])[0][0, 0],)

    def example(self) -> dict[str, torch.Tensor]:
        maps = example_maps(self.model.mask_decoder.hidden_size, self.size)
        mask = torch.zeros(maps["fine"].shape[2:])
        return maps | {"marks": torch.zeros(3, 3), "mask": mask, "has_mask": torch.tensor([True])}


def decoder_inputs(model: Any, pyramid: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
    fine, middle, coarse = pyramid
    decoder = model.mask_decoder
    return decoder.conv_s0(fine), decoder.conv_s1(middle), coarse + model.no_memory_embedding.view(1, -1, 1, 1)


def example_maps(width: int, size: int) -> dict[str, torch.Tensor]:
    shapes = {"fine": (width // 8, size // 4), "middle": (width // 4, size // 8), "coarse": (width, size // 16)}
    return {name: torch.zeros(1, channels, side, side) for name, (channels, side) in shapes.items()}


def grid_positions(fourier: nn.Module, side: int, device: torch.device) -> torch.Tensor:
    """SAM's position code for a side x side grid, as 1 x C x side x side."""
    centres = (torch.arange(side, device=device) + 0.5) / side
    return fourier(torch.stack(torch.meshgrid(centres, centres, indexing="xy"), dim=-1)).permute(2, 0, 1)[None]
