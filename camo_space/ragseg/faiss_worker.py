"""All that FAISS does for us, in a process of its own: its OpenMP library and torch's crash together on macOS.

The process imports this module, so nothing here may lead to torch.
"""

import numpy as np

from camo_space.concurrency import run_apart

JOB = "FAISS"


def kmeans(vectors: np.ndarray, size: int, *, spherical: bool, iterations: int, seed: int) -> np.ndarray:
    """Each vector's nearest centroid. Some of the `size` centroids may be nobody's."""
    return run_apart(JOB, _kmeans, vectors, size, spherical, iterations, seed)


def flat_index(vectors: np.ndarray) -> bytes:
    """The file of an exact inner-product index. As bytes, because FAISS cannot open a non-ASCII path on Windows."""
    return run_apart(JOB, _flat_index, vectors)


def _kmeans(vectors: np.ndarray, size: int, spherical: bool, iterations: int, seed: int) -> np.ndarray:
    import faiss

    model = faiss.Kmeans(
        vectors.shape[1], size, niter=iterations, spherical=spherical, seed=seed, min_points_per_centroid=1
    )
    model.train(vectors)
    return model.assign(vectors)[1]


def _flat_index(vectors: np.ndarray) -> bytes:
    import faiss

    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    return faiss.serialize_index(index).tobytes()
