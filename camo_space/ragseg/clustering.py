"""Grouping prototypes by k-means."""

import numpy as np

from camo_space.ragseg import faiss_worker
from camo_space.ragseg.database import Prototypes

ITERATIONS = 6
SEED = 1234


def kmeans_groups(vectors: np.ndarray, size: int, *, spherical: bool, iterations: int = ITERATIONS) -> np.ndarray:
    """Each vector's cluster, numbered from 0. Every one of the min(size, N) clusters has a member."""
    if size >= len(vectors):
        return np.arange(len(vectors))
    groups = faiss_worker.kmeans(vectors, size, spherical=spherical, iterations=iterations, seed=SEED)
    # Repeated vectors leave clusters empty. Give each of those a spare member, so that K means K.
    used, first_members = np.unique(groups, return_index=True)
    empty = np.setdiff1d(np.arange(size), used)
    groups[np.setdiff1d(np.arange(len(groups)), first_members)[: len(empty)]] = empty
    return groups


def groups_by_side(prototypes: Prototypes, size: int) -> np.ndarray:
    """Cluster foreground and background apart, each with half of `size` where it can fill that."""
    foreground = prototypes.masks > 0.5
    foreground_size = min(int(foreground.sum()), max(size // 2, size - int((~foreground).sum())))
    groups = np.empty(len(prototypes), np.intp)
    groups[foreground] = kmeans_groups(prototypes.directions[foreground], foreground_size, spherical=True)
    background = kmeans_groups(prototypes.directions[~foreground], size - foreground_size, spherical=True)
    groups[~foreground] = foreground_size + background
    return groups
