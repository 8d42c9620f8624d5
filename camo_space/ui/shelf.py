"""Databases that visitors built or opened. Each lies under a random key that only its visitor's browser holds."""

import contextlib
import os
import secrets
from pathlib import Path

from pydantic import BaseModel

from camo_space.artifacts.storage import save_artifact
from camo_space.errors import CamoSpaceError
from camo_space.ragseg.database import Database
from camo_space.ui.storage import Storage

LABEL_FILE = "label.json"


class Label(BaseModel):
    """What the page shows of a database."""

    title: str
    text: str
    samples: list[str] = []
    """Previews of masks on held-out photos, as data addresses."""


class Shelf:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def put(self, database: Database, label: Label) -> str:
        key = secrets.token_hex(16)
        extras = {LABEL_FILE: label.model_dump_json().encode()}
        save_artifact(self._storage.private / key, database.manifest, database.tensors, extras)
        return key

    def holds(self, key: object) -> bool:
        return isinstance(key, str) and key.isalnum() and os.path.isdir(self._storage.private / key)  # noqa: PTH112

    def folder(self, key: str) -> Path:
        """This counts as a use."""
        with contextlib.suppress(FileNotFoundError):
            if self.holds(key):
                os.utime(self._storage.private / key)
                return self._storage.private / key
        raise CamoSpaceError(
            f"That database is not here: a visitor's databases are deleted {self._storage.keep_minutes:g} minutes "
            "after their last use. Build or open it in the Databases tab."
        )

    def label(self, key: str) -> Label:
        return Label.model_validate_json((self.folder(key) / LABEL_FILE).read_bytes())
