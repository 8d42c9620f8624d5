"""The segmenter's three losses. Logits and targets are B x 1 x H x W; targets lie in 0..1."""

import torch
from torch.nn.functional import binary_cross_entropy_with_logits, max_pool2d

PIXELS = (1, 2, 3)


def mask_loss(logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """Cross-entropy plus soft IoU. IoU means nothing for a photo without an object, so it counts 0 there."""
    probability = logits.sigmoid()
    overlap = (probability * target).sum(PIXELS)
    iou = overlap / (probability.sum(PIXELS) + target.sum(PIXELS) - overlap).clamp(min=1e-6)
    return binary_cross_entropy_with_logits(logits, target) + ((1 - iou) * (target.sum(PIXELS) > 0)).mean()


def edge_band(target: torch.Tensor) -> torch.Tensor:
    """Dilation minus erosion: 5 x 5 at the paper's 1024 px, 3 x 3 at smaller sizes. The border is no edge."""
    mask, radius = (target > 0.5).float(), 2 if target.shape[-1] > 512 else 1
    return max_pool2d(mask, 2 * radius + 1, 1, radius) + max_pool2d(-mask, 2 * radius + 1, 1, radius)


def edge_loss(logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """Dice against the mask's edge band."""
    edge, band = logits.sigmoid(), edge_band(target)
    dice = (2 * (edge * band).sum(PIXELS) + 1) / (edge.square().sum(PIXELS) + band.sum(PIXELS) + 1)
    return ((1 - dice) * (target.sum(PIXELS) > 0)).mean()
