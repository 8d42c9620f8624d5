"""From photos' patches to a database's tensors, in memory that does not grow with the number of photos."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from camo_space.artifacts.manifests import DatabaseManifest
from camo_space.ragseg.clustering import groups_by_side, kmeans_groups
from camo_space.ragseg.database import Prototypes, unit_length
from camo_space.ragseg.retrieval import basis

SIZES = (128, 256, 512, 1024, 2048, 4096)
DEFAULT_SIZE = 2048
FINE_SIZE = 8192
MERGED_FINE_SIZE = 16384
# A pool past this many prototypes is clustered down to a third of it.
POOL_LIMIT = 49152
# Patches are summarised within bands of foreground share, so that an object's rim keeps prototypes of its own.
# Each entry is a band's upper bound, and the most prototypes that one view adds to it.
BANDS = ((0.05, 32), (0.5, 8), (0.95, 8), (1.0, 16))
# As a share of the Gram matrix's mean diagonal.
RIDGE = 1e-3

# Section 4.2 of the paper.
PAPER_SIZE = 4096
PAPER_ITERATIONS = 200
# FAISS clusters at most 256 points for each centroid, so keeping more would gain nothing.
PAPER_PATCHES = 256 * PAPER_SIZE


def patches_of(features: np.ndarray, coverage: np.ndarray, manifest: DatabaseManifest) -> Prototypes:
    vectors = unit_length(features) if manifest.space.unit_length else features.astype(np.float32)
    return Prototypes(vectors, coverage.astype(np.float32).ravel().clip(0, 1), np.ones(len(vectors), np.float32))


def summarise(patches: Prototypes) -> Prototypes:
    """A few dozen prototypes that stand for one view's patches."""
    bands = np.searchsorted([bound for bound, _ in BANDS], patches.masks)
    members = [(patches[bands == band], size) for band, (_, size) in enumerate(BANDS)]
    return Prototypes.join(
        [part.grouped(kmeans_groups(part.vectors, size, spherical=True)) for part, size in members if len(part)]
    )


def reduce(prototypes: Prototypes, size: int) -> Prototypes:
    return prototypes if len(prototypes) <= size else prototypes.grouped(groups_by_side(prototypes, size))


class Pool:
    """Collects views' summaries, and clusters them down whenever they pass a bound."""

    def __init__(self) -> None:
        self._parts: list[Prototypes] = []
        self._size = 0

    def add(self, prototypes: Prototypes) -> None:
        self._parts.append(prototypes)
        self._size += len(prototypes)
        if self._size > POOL_LIMIT:
            self._parts = [Prototypes.join(self._parts)]
            self._parts = [reduce(self._parts[0], POOL_LIMIT // 3)]
            self._size = len(self._parts[0])

    def fine(self) -> Prototypes:
        self._parts = [reduce(Prototypes.join(self._parts), FINE_SIZE)]
        self._size = len(self._parts[0])
        return self._parts[0]


def paper_prototypes(patches: Prototypes) -> Prototypes:
    """Plain k-means over all patches; a centroid's mask is its members' mean (section 3.3.2)."""
    return patches.grouped(kmeans_groups(patches.vectors, PAPER_SIZE, spherical=False, iterations=PAPER_ITERATIONS))


def fit_values(fine: Prototypes, level: Prototypes, manifest: DatabaseManifest) -> np.ndarray:
    """Ridge regression from the retrieval basis to the fine prototypes' masks, weighted by their counts."""
    columns = len(level) + fine.vectors.shape[1] + 1
    gram, moments = np.zeros((columns, columns), np.float32), np.zeros(columns, np.float32)
    for start in range(0, len(fine), 2048):
        part = fine[start : start + 2048]
        weights = np.sqrt(part.counts / fine.counts.mean())
        # A mean of unit vectors is left short: it is then as close to a prototype as its patches are on average.
        design = basis(part.vectors / np.linalg.norm(part.vectors, axis=1, keepdims=True).clip(min=1), level, manifest)
        design *= weights[:, None]
        gram += design.T @ design
        moments += (part.masks * weights) @ design
    gram[np.diag_indices(columns)] += RIDGE * gram.diagonal().mean()
    # NumPy's solver would copy the matrix twice, in float64.
    return lu_solve(lu_factor(gram.T, overwrite_a=True), moments)


def sizes_for(count: int) -> list[int]:
    """The values of K that this many fine prototypes support."""
    return sorted({min(size, count) for size in SIZES})


def tensors_of(
    domains: Sequence[Prototypes], sizes: Sequence[int], manifest: DatabaseManifest, on_size: Callable[[int], None]
) -> dict[str, np.ndarray]:
    """Everything that a database stores. `on_size` hears how many sizes are done."""
    # Fit to the vectors as they are stored, so that a saved database answers exactly as this one.
    domains = [
        Prototypes(fine.vectors.astype(np.float16).astype(np.float32), fine.masks, fine.counts) for fine in domains
    ]
    joined = Prototypes.join(domains)
    tensors = {"vectors": joined.vectors.astype(np.float16), "masks": joined.masks, "counts": joined.counts}
    for done, size in enumerate(sizes):
        on_size(done)
        groups, values, taken = [], [], 0
        for fine, share in zip(domains, even_shares(size, [len(fine) for fine in domains]), strict=True):
            own = groups_by_side(fine, share)
            groups.append(taken + own.astype(np.int32))
            values.append(fit_values(fine, fine.grouped(own), manifest))
            taken += share
        tensors |= {f"groups/{size}": np.concatenate(groups), f"values/{size}": np.concatenate(values)}
    on_size(len(sizes))
    return tensors


def even_shares(total: int, limits: Sequence[int]) -> list[int]:
    """Split `total` as evenly as the limits allow."""
    shares = [0] * len(limits)
    for done, index in enumerate(sorted(range(len(limits)), key=limits.__getitem__)):
        shares[index] = min(limits[index], (total - sum(shares)) // (len(limits) - done))
    return shares
