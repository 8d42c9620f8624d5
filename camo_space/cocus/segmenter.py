"""The adapted SAM: everything of it that is trained, behind the switches of `SegmenterDesign`."""

import json
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from camo_space.artifacts.manifests import SegmenterDesign
from camo_space.backbones import dino, sam
from camo_space.backbones.runtime import ImageEncoder, Runtime
from camo_space.cocus.adapters import BRANCH_WIDTH, EncoderAdapters, Located, PatchBranch, PromptAdapter, zeroed
from camo_space.cocus.decoder import Decoded, Decoder
from camo_space.hub.backbones import fetch
from camo_space.imaging.views import WHOLE


class AdaptedSam(nn.Module):
    def __init__(self, design: SegmenterDesign, device: str) -> None:
        super().__init__()
        self.design, self.device, stock = design, device, sam.load_sam(design.sam, device)
        conditioned = design.condition_width is not None
        self.decoder = Decoder(stock, multi_way=design.multi_way and conditioned, edge=design.edge)
        width = self.decoder.width
        self.prompt_adapter = PromptAdapter(design.condition_width, width) if design.condition_width else None
        self.encoder_adapters = EncoderAdapters(stock.vision_encoder.backbone) if design.encoder_adapters else None
        self.patch_branch = None
        if design.dino:
            config = json.loads((fetch(design.dino) / "config.json").read_text(encoding="utf-8"))
            self.patch_branch = PatchBranch(config["hidden_size"], len(dino.TAPS))
            self.into_image = zeroed(nn.Conv2d(BRANCH_WIDTH, width, 1))
            self.into_skip = zeroed(nn.Conv2d(BRANCH_WIDTH, width // 4, 1))
        self.requires_grad_(True).to(device)

    def locate(self, taps: Sequence[torch.Tensor]) -> Located | None:
        return self.patch_branch(taps) if self.patch_branch else None

    def forward(
        self,
        maps: Sequence[torch.Tensor],
        located: Located | None,
        conditions: torch.Tensor | None,
        windows: torch.Tensor | None = None,
    ) -> Decoded:
        """`maps` are SAM's, at strides 4, 8 and 16. `windows` (B x 4) are the boxes of DINOv2's view that SAM saw."""
        fine, middle, coarse = maps
        if located:
            windows = coarse.new_tensor([WHOLE] * len(coarse)) if windows is None else windows
            coarse = coarse + self.into_image(_through(windows, located.features, coarse.shape[-1]))
            middle = middle + _through(windows, self.into_skip(located.features), middle.shape[-1])
        tokens = self.prompt_adapter(conditions, len(coarse)) if self.prompt_adapter else None
        return self.decoder(fine, middle, coarse, tokens)

    def sam_encoder(self, runtime: Runtime, digest: str, size: int) -> ImageEncoder:
        """The shared stock encoder, or with encoder adapters one of this segmenter's own."""
        if self.encoder_adapters is None:
            return sam.sam_encoder(self.design.sam, size, runtime)
        # The high pass has no int8 form.
        runtime = Runtime(runtime.device, "fp32") if runtime.precision == "int8" else runtime
        network = _AdaptedEncoder(self.encoder_adapters, sam.load_sam(self.design.sam, runtime.device))
        return ImageEncoder(f"{self.design.sam}/{digest}", size, runtime, lambda: network)

    def trained_parts(self) -> list[str]:
        parts = {
            "mask decoder": True,
            "prompt adapter": self.prompt_adapter,
            "conditional multi-way attention": self.decoder.multi_way,
            "edge token and refinement": self.decoder.edge,
            "encoder adapters": self.encoder_adapters,
            "DINOv2 branch": self.patch_branch,
        }
        return [name for name, part in parts.items() if part]


class _AdaptedEncoder(nn.Module):
    def __init__(self, adapters: EncoderAdapters, stock: Any) -> None:
        super().__init__()
        self.adapters, self.stock = adapters, stock

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return self.adapters(self.stock, pixels)


def _through(windows: torch.Tensor, grid: torch.Tensor, side: int) -> torch.Tensor:
    """Each grid's window, resampled to side x side."""
    steps = (torch.arange(side, device=grid.device) + 0.5) / side
    x, y = (2 * torch.lerp(windows[:, [axis]], windows[:, [axis + 2]], steps) - 1 for axis in (0, 1))
    places = torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), dim=-1)
    # Keeping to the outer cells' centres repeats the border.
    limit = 1 - 1 / grid.shape[-1]
    return nn.functional.grid_sample(grid, places.clamp(-limit, limit).to(grid.dtype), align_corners=False)


def enlarge(grid: torch.Tensor, side: int) -> torch.Tensor:
    return nn.functional.interpolate(grid, size=(side, side), mode="bilinear", align_corners=False)
