"""All that FAISS does for us, in a process of its own: its OpenMP library and torch's crash together on macOS.

The process imports this module, so nothing here may lead to torch.
"""

import os
from types import ModuleType

import numpy as np

from camo_space.concurrency import run_apart

JOB = "FAISS"


def kmeans(vectors: np.ndarray, size: int, *, spherical: bool, iterations: int, seed: int) -> np.ndarray:
    """Each vector's nearest centroid. Some of the `size` centroids may be nobody's."""
    return run_apart(JOB, _kmeans, vectors, size, spherical, iterations, seed)


def flat_index(vectors: np.ndarray) -> bytes:
    """The file of an exact inner-product index. As bytes, because FAISS cannot open a non-ASCII path on Windows."""
    return run_apart(JOB, _flat_index, vectors)


def _faiss() -> ModuleType:
    # OpenMP's threads would spin while they wait, which on a busy machine makes a small k-means twenty times as slow.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    import faiss

    return faiss


def _kmeans(vectors: np.ndarray, size: int, spherical: bool, iterations: int, seed: int) -> np.ndarray:
    model = _faiss().Kmeans(
        vectors.shape[1], size, niter=iterations, spherical=spherical, seed=seed, min_points_per_centroid=1
    )
    model.train(vectors)
    return model.assign(vectors)[1]


def _flat_index(vectors: np.ndarray) -> bytes:
    index = _faiss().IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    return _faiss().serialize_index(index).tobytes()
