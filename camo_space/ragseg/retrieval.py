"""From a photo's patch features to a coarse map of foreground."""

import math

import numpy as np
import torch
from torch.nn.functional import normalize

from camo_space.options import Options
from camo_space.ragseg.database import Database, Fit, Prototypes

# These two are part of the stored format: a database's values were fitted for them.
KERNEL_SHARPNESS = 3.0
LINEAR_WEIGHT = 0.1
# The mean of this top share of the map tells a photo with an object from one without.
EVIDENCE_SHARE = 0.004
# A faint map is scaled up to a peak of 1, as if its peak were at least this.
LEAST_PEAK = 0.3
# The map's own foreground, as the target of the second fit: a soft step at this value.
OWN_LEVEL, OWN_SHARPNESS = 0.4, 10.0
# A domain whose prototypes are this much closer, in mean cosine, counts e times as much.
DOMAIN_SPREAD = 0.03
# Every photo looks close to a uniform domain, so its closeness to itself counts against it. Chosen on validation.
DOMAIN_HANDICAP = 1.5
# Patches scored at a time, which bounds the similarity matrix.
CHUNK = 1024


def basis(vectors: torch.Tensor, prototypes: Prototypes) -> torch.Tensor:
    """For each vector: its closeness to every prototype, a little of itself, and a constant."""
    closeness = (vectors @ prototypes.directions.T).sub_(1).mul_(KERNEL_SHARPNESS).exp_()
    return torch.cat([closeness, LINEAR_WEIGHT * vectors, torch.ones(len(vectors), 1)], dim=1)


def nearest(patches: torch.Tensor, prototypes: Prototypes, top_k: int, similarity: str) -> torch.Tensor:
    """The indices of each patch's `top_k` nearest prototypes (section 3.3.3)."""
    scores = patches @ (prototypes.directions if similarity == "cosine" else prototypes.vectors).T
    if similarity == "l2":
        scores -= prototypes.vectors.square().sum(dim=1) / 2
    return scores.topk(top_k, dim=1).indices


def retrieve(features: np.ndarray, database: Database, options: Options) -> np.ndarray:
    """A side x side map of each patch's share of foreground. Fitted values can overshoot 0..1 a little."""
    patches = torch.from_numpy(features).float()
    if options.scoring == "fitted":
        shares = _fitted_shares(normalize(patches, dim=1), database.fits(options.prototypes))
    else:
        assert options.top_k and options.similarity
        prototypes = database.level(options.prototypes)
        patches = normalize(patches, dim=1) if database.manifest.space.unit_length else patches
        neighbours = [nearest(chunk, prototypes, options.top_k, options.similarity) for chunk in patches.split(CHUNK)]
        shares = prototypes.masks[torch.cat(neighbours)].mean(dim=1)
    return shares.view(math.isqrt(len(patches)), -1).numpy()


def _fitted_shares(patches: torch.Tensor, fits: list[Fit]) -> torch.Tensor:
    """The domains' answers, weighted by how familiar the photo is to each."""
    answers, familiarity = [], []
    for fit in fits:
        bases = (basis(chunk, fit.prototypes) for chunk in patches.split(CHUNK))
        shares, closest = zip(
            *((rows @ fit.values, rows[:, : len(fit.prototypes)].amax(dim=1)) for rows in bases), strict=True
        )
        answers.append(torch.cat(shares))
        closeness = 1 + torch.cat(closest).log().mean() / KERNEL_SHARPNESS
        familiarity.append(closeness - (DOMAIN_HANDICAP * fit.own_closeness if len(fits) > 1 else 0))
    return (torch.stack(familiarity) / DOMAIN_SPREAD).softmax(dim=0) @ torch.stack(answers)


def adapt_to_photo(retrieval_map: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Average the map with a ridge fit of it to the photo's own patches, which completes a half-found object."""
    scaled = torch.from_numpy(retrieval_map / max(LEAST_PEAK, evidence(retrieval_map))).clamp(0, 1)
    target = (OWN_SHARPNESS * (scaled.flatten() - OWN_LEVEL)).sigmoid()
    patches = normalize(torch.from_numpy(features).float(), dim=1)
    patches = patches - patches.mean(dim=0)
    weights = torch.linalg.solve(patches.T @ patches + torch.eye(patches.shape[1]), patches.T @ target)
    return ((scaled + (patches @ weights + target.mean()).clamp(0, 1).view_as(scaled)) / 2).numpy()


def evidence(retrieval_map: np.ndarray) -> float:
    """How strongly the map says that anything is there."""
    return float(np.sort(retrieval_map, axis=None)[-max(1, round(EVIDENCE_SHARE * retrieval_map.size)) :].mean())
