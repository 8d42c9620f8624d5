"""What every kind of training is given, and what it gives back."""

import math
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
from accelerate import Accelerator, InitProcessGroupKwargs
from pydantic import BaseModel, ValidationError

from camo_space.artifacts.manifests import Manifest
from camo_space.artifacts.storage import save_artifact
from camo_space.authoring.training.checkpoints import Checkpoint
from camo_space.data.pairs import PairSet
from camo_space.errors import CamoSpaceError
from camo_space.imaging.scenes import FeatureStore
from camo_space.progress import Progress, tell
from camo_space.runtime.devices import Runtime, choose_runtime

Recipe = Literal["cpu", "paper"]
Tensors = Mapping[str, np.ndarray]
Model = TypeVar("Model", bound=BaseModel)

HELD_OUT_EVERY = 10


def _accelerator() -> Accelerator:
    # The other processes wait while the first fills the feature cache or validates.
    patience = InitProcessGroupKwargs(timeout=timedelta(hours=12))
    return Accelerator(cpu=choose_runtime().device == "cpu", kwargs_handlers=[patience])


@dataclass(frozen=True, kw_only=True)
class Run:
    """Under a launcher every process makes one and trains with it. Only the main one's result counts."""

    checkpoint: Checkpoint
    store: FeatureStore
    epochs: float | None = None
    learning_rate: float | None = None
    """With `epochs`, None takes the recipe's."""
    seed: int = 0
    progress: Progress | None = None
    accelerator: Accelerator = field(default_factory=_accelerator)

    def __post_init__(self) -> None:
        if self.epochs is not None and not 0 <= self.epochs < math.inf:
            raise CamoSpaceError(f"The number of epochs is {self.epochs}; expected 0 or more.")
        if self.learning_rate is not None and not 0 < self.learning_rate < math.inf:
            raise CamoSpaceError(
                f"The learning rate is {self.learning_rate}; expected more than 0. To train nothing, pass --epochs 0."
            )
        if not 0 <= self.seed < 2**63:
            raise CamoSpaceError(f"The seed is {self.seed}; expected 0 or more, below 2**63.")

    def runtime(self, *, exact: bool = False) -> Runtime:
        return replace(choose_runtime(str(self.accelerator.device), exact=exact), training=True)


@dataclass(frozen=True)
class Split:
    training: PairSet
    validation: PairSet
    """Chooses the weights, calibrates and scores."""
    name: str
    """Of the validation pairs, for a card."""


def split_pairs(pairs: PairSet, validation: PairSet | None = None, name: str = "held-out pairs") -> Split:
    """Without `validation`, a tenth of the pairs is held out. No pair is on both sides."""
    if validation is None:
        if len(pairs) < HELD_OUT_EVERY:
            raise CamoSpaceError(f"{len(pairs)} pairs are too few to hold some out. Give more, or pass --validation.")
        validation = pairs.select(range(0, len(pairs), HELD_OUT_EVERY))
    if not (training := apart_from(pairs, validation)):
        raise CamoSpaceError("Every training pair is a validation pair too. Give other pairs for one of the two.")
    tell(f"{len(training)} pairs for training, and {len(validation)} others for validation.")
    return Split(training, validation, f"{name} (validation)")


def apart_from(pairs: PairSet, others: PairSet) -> PairSet:
    held = {pair.digest for pair in others}
    return pairs.select(index for index, pair in enumerate(pairs) if pair.digest not in held)


def checked(model: type[Model], **fields: Any) -> Model:
    try:
        return model(**fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise CamoSpaceError(f"{first['loc'][0]} is {first['input']!r:.80}: {first['msg']}.") from error


@contextmanager
def saved_draft(manifest: Manifest, tensors: Tensors) -> Iterator[Path]:
    """A folder from which a pipeline loads the artifact as users will."""
    with tempfile.TemporaryDirectory() as scratch:
        yield save_artifact(Path(scratch, "artifact"), manifest, tensors)
