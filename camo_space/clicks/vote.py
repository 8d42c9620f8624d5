"""Which cells belong with a click.

SAM alone often redraws the whole object for one click. So its answers are only cues, beside likeness and distance,
and a network of a few thousand weights reads them. `python -m training.clicks --fit` trains it.
"""

import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from scipy.special import logit
from torch import nn

from camo_space.backbones.sam import FAST_SIZE, MASK_STRIDE, Prompt, PromptedSam
from camo_space.imaging.outlines import MASK_LEVEL, resize_map
from camo_space.options import Click

GRID = FAST_SIZE // MASK_STRIDE
CUES = 18
# The cue that is 1 for a click on the object, and -1 for one off it.
SIDE_CUE = 14
WIDTH = 16
LOGIT_LIMIT = 8.0
# How far from the mask's rim a click usually is, in cells.
RIM_REACH = 4.0
# Text, because a published Space holds no binary file.
WEIGHTS_FILE = Path(__file__).with_suffix(".json")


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

    def forward(self, cues: torch.Tensor) -> torch.Tensor:
        cells = self.cells(cues)
        context = nn.functional.avg_pool2d(cells, 2)
        for layer in self.context:
            context = context + layer(context)
        context = nn.functional.interpolate(context, scale_factor=2, mode="bilinear")
        return (self.vote(cells + context) + self.direct(cues))[:, 0]

    @torch.no_grad()
    def on(self, cues: np.ndarray) -> np.ndarray:
        return self(torch.from_numpy(cues)[None])[0].numpy()


@functools.cache
def trained_voter() -> Voter:
    voter, weights = Voter(), json.loads(WEIGHTS_FILE.read_bytes())
    shapes = {name: tensor.shape for name, tensor in voter.state_dict().items()}
    voter.load_state_dict({name: torch.tensor(values).view(shapes[name]) for name, values in weights.items()})
    return voter.eval()


@dataclass(frozen=True, eq=False)
class Clicker:
    """One view's means of judging a click. Coordinates are shares of the view's width and height."""

    decoder: PromptedSam
    patches: np.ndarray
    """DINOv2's features, rows x columns x width."""
    colours: np.ndarray
    """GRID x GRID x 3, in 0..1."""

    def cues(self, soft_map: np.ndarray, clicks: Sequence[Click]) -> np.ndarray:
        """CUES x GRID x GRID: signs that a cell belongs with the last click."""
        x, y, on_object = clicks[-1]
        small, sign = cv2.resize(soft_map, (GRID, GRID), interpolation=cv2.INTER_AREA), 1 if on_object else -1
        current, agrees = logit(small.clip(1e-4, 1 - 1e-4)), (small > MASK_LEVEL) == on_object
        redrawn, _ = self.decoder.decode(Prompt(clicks, mask_logits=current.clip(-4, 4)))
        pieces, _ = self.decoder.decode(Prompt([(x, y, True)]), alternatives=True)
        logits = np.clip([sign * current, sign * redrawn[0], *pieces], -LOGIT_LIMIT, LOGIT_LIMIT) / 4
        distance = distance_from(x, y)
        at_click = np.exp(-(distance**2) / 4)
        # People click in the middle of a mistake, so the mask's rim says how large the mistake is.
        reach = distance[agrees].min(initial=GRID / 4) + 1
        fine, middle, coarse = (
            grid[0].permute(1, 2, 0).cpu().numpy() for grid in (*self.decoder.skips, self.decoder.image)
        )
        looks = [_likeness(self.patches, weights) for weights in (at_click, agrees, ~agrees)]
        looks += [_likeness(grid - grid.mean(axis=(0, 1)), at_click) for grid in (fine, middle, coarse)]
        colour = np.average(self.colours, axis=(0, 1), weights=at_click)
        looks.append(np.sqrt(np.linalg.norm(self.colours - colour, axis=-1)))
        near = [np.log1p(distance) - 2, np.minimum(distance / reach, 4) - 2]
        facts = [
            np.full_like(distance, fact) for fact in (sign, np.log(reach / RIM_REACH), np.log(agrees.mean() + 0.01) / 2)
        ]
        return np.stack([*logits, *(3 * look - 1 for look in looks), *near, *facts, agrees]).astype(np.float32)


def distance_from(x: float, y: float) -> np.ndarray:
    """Of each cell's centre, in cells."""
    centres = np.arange(GRID, dtype=np.float32) + 0.5
    return np.hypot(centres[None] - x * GRID, centres[:, None] - y * GRID)


def _likeness(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each cell's cosine to the weighted mean of the features."""
    coarse = cv2.resize(weights.astype(np.float32), features.shape[1::-1], interpolation=cv2.INTER_AREA)
    mean = np.einsum("yx,yxc->c", coarse, features)
    lengths = np.linalg.norm(features, axis=-1) * np.linalg.norm(mean)
    return resize_map(np.einsum("yxc,c->yx", features, mean) / (lengths + 1e-6), (GRID, GRID))
