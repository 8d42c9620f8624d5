"""The click vote as a torch module."""

import torch
from torch import nn

from camo_space.clicks.cues import CUES, GRID

WIDTH = 16


class Voter(nn.Module):
    """B x CUES x GRID x GRID cues to each cell's logit. The context is read at half the resolution."""

    def __init__(self) -> None:
        super().__init__()
        self.cells = nn.Sequential(nn.Conv2d(CUES, WIDTH, 1), nn.ReLU())
        self.context = nn.ModuleList(
            nn.Sequential(nn.Conv2d(WIDTH, WIDTH, 3, padding=step, dilation=step), nn.ReLU()) for step in (1, 3)
        )
        self.vote = nn.Sequential(nn.Conv2d(WIDTH, WIDTH, 1), nn.ReLU(), nn.Conv2d(WIDTH, 1, 1))
        self.direct = nn.Conv2d(CUES, 1, 1)

    def forward(self, cues: torch.Tensor) -> tuple[torch.Tensor]:
        cells = self.cells(cues)
        context = nn.functional.avg_pool2d(cells, 2)
        for layer in self.context:
            context = context + layer(context)
        context = nn.functional.interpolate(context, scale_factor=2, mode="bilinear")
        return ((self.vote(cells + context) + self.direct(cues))[:, 0],)

    def example(self) -> dict[str, torch.Tensor]:
        return {"cues": torch.zeros(1, CUES, GRID, GRID)}
