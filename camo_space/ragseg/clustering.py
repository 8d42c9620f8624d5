"""FAISS k-means over prototypes. Only building a database imports FAISS."""

import numpy as np
import torch

from camo_space.ragseg.database import Prototypes

ITERATIONS = 6
SEED = 1234


def kmeans_groups(vectors: torch.Tensor, size: int, *, spherical: bool, iterations: int = ITERATIONS) -> torch.Tensor:
    """Each vector's cluster, numbered from 0. Every one of the min(size, N) clusters has a member."""
    import faiss

    if size >= len(vectors):
        return torch.arange(len(vectors))
    kmeans = faiss.Kmeans(
        vectors.shape[1], size, niter=iterations, spherical=spherical, seed=SEED, min_points_per_centroid=1
    )
    kmeans.train(vectors.numpy())
    groups = kmeans.assign(vectors.numpy())[1]
    # Repeated vectors leave clusters empty. Give each of those a spare member, so that K means K.
    used, first_members = np.unique(groups, return_index=True)
    empty = np.setdiff1d(np.arange(size), used)
    groups[np.setdiff1d(np.arange(len(groups)), first_members)[: len(empty)]] = empty
    return torch.from_numpy(groups)


def groups_by_side(prototypes: Prototypes, size: int) -> torch.Tensor:
    """Cluster foreground and background apart, each with half of `size` where it can fill that."""
    foreground = prototypes.masks > 0.5
    foreground_size = min(int(foreground.sum()), max(size // 2, size - int((~foreground).sum())))
    groups = torch.empty(len(prototypes), dtype=torch.long)
    groups[foreground] = kmeans_groups(prototypes.directions[foreground], foreground_size, spherical=True)
    background = kmeans_groups(prototypes.directions[~foreground], size - foreground_size, spherical=True)
    groups[~foreground] = foreground_size + background
    return groups
