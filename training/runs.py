"""What the three scripts share: their common options, and the start and end of a run."""

import hashlib
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
import typer
from accelerate import Accelerator, InitProcessGroupKwargs
from pydantic import BaseModel, ValidationError
from tqdm import tqdm

from camo_space.artifacts.licenses import RESEARCH_LICENSE
from camo_space.artifacts.manifests import Manifest, Score
from camo_space.artifacts.storage import save_artifact
from camo_space.runtime.devices import choose_runtime
from camo_space.console import Values, read_pairs
from camo_space.errors import CamoSpaceError
from camo_space.evaluation import PairSet
from camo_space.files import cache_folder, check_new_folder
from camo_space.imaging.scenes import FeatureStore, Scene
from camo_space.progress import tell
from camo_space.publishing.artifacts import check_can_push, push_artifact
from training.loop import Schedule

Design = TypeVar("Design", bound=BaseModel)


class Recipe(StrEnum):
    CPU = "cpu"
    PAPER = "paper"


Out = Annotated[Path, typer.Option(help="A new folder for the artifact.")]
Validation = Annotated[
    str | None, typer.Option(help="Pairs that choose the checkpoint. Default: a tenth of the training pairs, held out.")
]
Cache = Annotated[Path | None, typer.Option(help="Where features are kept between runs. Default: the user's cache.")]
PushToHub = Annotated[str | None, typer.Option(help="Also push the artifact to owner/repo.")]
License = Annotated[str, typer.Option(help="The artifact's licence. The public data sets allow research only.")]
Describe = Annotated[list[str] | None, typer.Option(help="A line about the data, for the card. Can be repeated.")]
Epochs = Annotated[float | None, typer.Option(help="Passes over the samples. Default: the recipe's.", min=0)]

DEFAULT_LICENSE = RESEARCH_LICENSE
HELD_OUT_EVERY = 10


@dataclass(frozen=True)
class Destination:
    """Where a run's artifact goes. Checked before the long work."""

    out: Path
    push_to_hub: str | None
    license: str

    def check(self, kind: str, *backbones: str | None) -> None:
        check_new_folder(self.out)
        if self.push_to_hub:
            for folder in (name for name in backbones if name and Path(name).is_dir()):
                raise CamoSpaceError(
                    f"The backbone {folder} is a folder, which nobody else could load. Name a Hub repo."
                )
            check_can_push(self.push_to_hub, kind=kind, license=self.license)

    @property
    def checkpoint(self) -> Path:
        out = self.out.resolve()
        return out.with_name(f"{out.name}.checkpoint")

    def deliver(
        self, manifest: Manifest, tensors: Mapping[str, np.ndarray], score: Callable[[Path], list[Score]] | None
    ) -> None:
        """Score the artifact as users will load it, then write it with those scores, and push it."""
        manifest = manifest.model_copy(update={"license": self.license})
        if score:
            with saved_draft(manifest, tensors) as draft:
                manifest = manifest.model_copy(update={"scores": score(draft)})
        for row in manifest.scores:
            tell(f"{row.data}, {row.photos} photos, {row.output}: {row.metrics}")
        tell(f"Wrote {save_artifact(self.out, manifest, tensors)}")
        self.checkpoint.unlink(missing_ok=True)
        if self.push_to_hub:
            tell(f"Pushed {push_artifact(self.out, self.push_to_hub)}")


@contextmanager
def saved_draft(manifest: Manifest, tensors: Mapping[str, np.ndarray]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        yield save_artifact(Path(scratch, "artifact"), manifest, tensors)


def accelerator() -> Accelerator:
    # The other processes wait while the first fills the feature cache or validates.
    patience = InitProcessGroupKwargs(timeout=timedelta(hours=12))
    return Accelerator(cpu=choose_runtime().device == "cpu", kwargs_handlers=[patience])


def designed(design: type[Design], **switches: Any) -> Design:
    try:
        return design(**switches)
    except ValidationError as error:
        first = error.errors()[0]
        raise CamoSpaceError(f"{first['loc'][0]} is {first['input']}: {first['msg']}.") from error


def adjusted(schedule: Schedule, epochs: float | None, learning_rate: float | None) -> Schedule:
    return replace(schedule, epochs=epochs or schedule.epochs, learning_rate=learning_rate or schedule.learning_rate)


def validation_name(validation: str | None) -> str:
    """For a card, which names no path."""
    return f"{Path(validation).resolve().name} (validation)" if validation else "held-out pairs (validation)"


def feature_store(cache: Path | None) -> FeatureStore:
    return FeatureStore(cache or cache_folder() / "features")


def training_and_validation(
    data: list[str], validation: str | None, data_options: Values, *, only_seen: bool
) -> tuple[PairSet, PairSet]:
    """Without `validation`, training pairs are held out. OVCamo's test split never chooses anything."""

    def read(sources: list[str], options: Values) -> PairSet:
        pairs = read_pairs(sources, options)
        return pairs.of_classes("seen") if only_seen else pairs

    pairs = read(data, data_options)
    if validation:
        return pairs, read([validation], {name: value for name, value in data_options.items() if name != "split"})
    if len(pairs) < HELD_OUT_EVERY:
        raise CamoSpaceError(f"{len(pairs)} pairs are too few to hold some out. Give more, or pass --validation.")
    held = range(0, len(pairs), HELD_OUT_EVERY)
    return pairs.select(index for index in range(len(pairs)) if index not in held), pairs.select(held)


def scenes_of(pairs: PairSet, store: FeatureStore | None, stage: str) -> Iterator[tuple[Scene, np.ndarray]]:
    for pair in tqdm(pairs, stage, total=len(pairs), mininterval=5):
        yield Scene(pair.photo, store), pair.mask


def describe_run(sets: Sequence[PairSet], *settings: Any) -> str:
    return hashlib.sha256(repr(([pairs.names for pairs in sets], settings)).encode()).hexdigest()


def run(main: Callable[..., None]) -> None:
    script = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    script.command()(main)
    try:
        script()
    except CamoSpaceError as error:
        tell(f"Error: {error}")
        sys.exit(1)
