"""What the pretrained modules share: one loaded copy of each, and their way of reading pixels."""

import threading
from typing import Any

import torch
from cachetools import cached
from torch import nn
from transformers.utils import logging

from camo_space.artifacts.catalog import Backbone
from camo_space.hub.backbones import fetch

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
Statistics = tuple[tuple[float, ...], tuple[float, ...]]

loading = threading.RLock()
"""transformers and accelerate build a model under process-wide switches, so one thread loads at a time."""


class PixelEncoder(nn.Module):
    """Takes `pixels`: B x size x size x 3 uint8."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def example(self) -> dict[str, torch.Tensor]:
        return {"pixels": torch.zeros(1, self.size, self.size, 3, dtype=torch.uint8)}


def normalise(pixels: torch.Tensor, statistics: Statistics = IMAGENET) -> torch.Tensor:
    """B x H x W x 3 uint8 to the B x 3 x H x W floats that a network takes."""
    mean, deviation = (torch.tensor(values, device=pixels.device).view(3, 1, 1) for values in statistics)
    return (pixels.permute(0, 3, 1, 2).contiguous().float() / 255 - mean) / deviation


@cached({}, condition=threading.Condition())
def load_pretrained(model_class: Any, backbone: Backbone, device: str) -> Any:
    """A frozen transformers model."""
    folder = fetch(backbone)
    with loading:
        # SAM 2.1's checkpoints declare the video model, which draws a harmless warning and a load report.
        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()
        hook = logging.set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **{**kwargs, "disable": True}))
        try:
            return model_class.from_pretrained(folder, use_safetensors=True).eval().requires_grad_(False).to(device)
        finally:
            logging.set_verbosity(verbosity)
            logging.set_tqdm_hook(hook)
