"""A database as a FAISS index, for other tools. We write such indexes and never read one."""

import json

from camo_space.artifacts.storage import artifact_files
from camo_space.ragseg import faiss_worker
from camo_space.ragseg.building import without_single_patches
from camo_space.ragseg.database import Database

INDEX_FILE = "index.faiss"
INDEX_NOTES_FILE = "index.json"


def export_files(database: Database, size: int | None = None) -> dict[str, bytes]:
    """The artifact's own files and the index, with no single patch in either."""
    wanted, database = database.checked_size(size), without_single_patches(database)
    # Folding can leave fewer prototypes than the largest size that was offered.
    size = min(database.manifest.sizes, key=lambda offered: abs(offered - wanted))
    return artifact_files(database.manifest, database.tensors) | index_files(database, size)


def index_files(database: Database, size: int | None = None) -> dict[str, bytes]:
    """An exact inner-product index of `size` prototypes, and what a tool needs to query it and read the answer."""
    notes = {
        "metric": "inner product",
        "space": database.manifest.space.model_dump(),
        "query_size": database.manifest.query_size,
        "mean_masks": [round(share, 5) for share in database.prototypes(size)[1].tolist()],
    }
    index = faiss_worker.flat_index(database.index_vectors(size))
    return {INDEX_FILE: index, INDEX_NOTES_FILE: json.dumps(notes).encode()}
