"""The file from which a killed run resumes."""

import contextlib
import os
from pathlib import Path
from typing import Any

import torch

from camo_space.errors import CamoSpaceError
from camo_space.files import draft_of

State = dict[str, Any]


class Checkpoint:
    """It lies beside the run's folder. Only a checkpoint of the same run is ever replaced or deleted."""

    def __init__(self, out: Path) -> None:
        """Refuses now, before the long work, if another kind of file is in the way."""
        out = out.expanduser().resolve()
        self.path, self._run = out.with_name(f"{out.name}.checkpoint"), ""
        self._read()

    def resume(self, run: str) -> State | None:
        """What was saved last. `run` tells apart all settings and data."""
        self._run = run
        return self._read()

    def save(self, state: State) -> None:
        self._read()
        with draft_of(self.path) as draft:
            torch.save(state | {"settings": self._run}, draft)

    def discard(self) -> None:
        with contextlib.suppress(CamoSpaceError):
            if self._run and self._read():
                self.path.unlink()

    def _read(self) -> State | None:
        if not os.path.lexists(self.path):
            return None
        state = None
        # torch has no common base for what a foreign file makes it raise.
        with contextlib.suppress(Exception):
            state = torch.load(self.path, "cpu", weights_only=True) if self.path.is_file() else None
        if not (isinstance(state, dict) and {"settings", "best_step"} <= state.keys()):
            raise CamoSpaceError(f"{self.path} is not a training checkpoint, so it is kept. Move it, or change --out.")
        if self._run not in ("", state["settings"]):
            raise CamoSpaceError(
                f"{self.path} belongs to a run with other settings or data. Delete it, or change --out."
            )
        return state
