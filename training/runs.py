"""What the scripts that make an artifact share: their options, and the start and end of a run."""

import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from camo_space.artifacts.licenses import RESEARCH_LICENSE, choose_license, join_terms
from camo_space.artifacts.manifests import Manifest, Score
from camo_space.artifacts.storage import save_artifact
from camo_space.authoring import selfcheck
from camo_space.authoring.training.checkpoints import Checkpoint
from camo_space.authoring.training.runs import Run, Split, Tensors, checked, saved_draft, split_pairs
from camo_space.console import Values, read_pairs
from camo_space.data.pairs import PairSet
from camo_space.errors import CamoSpaceError
from camo_space.files import cache_folder, check_new_folder
from camo_space.imaging.scenes import FeatureStore, Scene
from camo_space.outputs import check_output_folder
from camo_space.progress import progress_bar, tell
from camo_space.publishing.artifacts import check_can_push, push_artifact

Out = Annotated[Path, typer.Option(help="A new folder for the artifact.")]
Validation = Annotated[
    str | None, typer.Option(help="Pairs that choose the checkpoint. Default: a tenth of the training pairs, held out.")
]
Cache = Annotated[Path | None, typer.Option(help="Where features are kept between runs. Default: the user's cache.")]
Epochs = Annotated[float | None, typer.Option(help="Passes over the samples; 0 trains nothing. Default: the recipe's.")]


def options_of(settings: type) -> list[inspect.Parameter]:
    """A dataclass's keyword-only fields, as a group for `with_options`."""
    return [option for option in inspect.signature(settings).parameters.values() if option.kind is option.KEYWORD_ONLY]


@dataclass(frozen=True)
class Destination:
    """Where a run's artifact and its features go."""

    out: Path
    _: KW_ONLY
    cache: Cache = None
    describe: Annotated[list[str] | None, typer.Option(help="A line about the data, for the card. Repeatable.")] = None
    license: Annotated[
        str | None, typer.Option(help=f"The terms of your data. Default: {RESEARCH_LICENSE}, as for the public sets.")
    ] = None
    push_to_hub: Annotated[str | None, typer.Option(help="Also push the artifact to owner/repo.")] = None
    replace: Annotated[bool, typer.Option("--replace", help="Push even over another artifact, or over edits.")] = False

    def check(self, kind: str, *backbones: str | None, inherited: str | None = None) -> None:
        """Refuse now whatever would stop `deliver` after the long work."""
        check_new_folder(self.out)
        checked(Manifest, kind=kind, data=self.describe or [], license=self._terms(inherited))
        if self.push_to_hub is None:
            if self.replace:
                raise CamoSpaceError("--replace applies only with --push-to-hub. Add that, or leave it out.")
            return
        for folder in (name for name in backbones if name and Path(name).is_dir()):
            raise CamoSpaceError(f"The backbone {folder} is a folder, which nobody else could load. Name a Hub repo.")
        check_can_push(self.push_to_hub, kind=kind, license=self.license, replace=self.replace)

    @contextmanager
    def start(self, **settings: Any) -> Iterator[Run]:
        """A run with these fields, and its progress bar."""
        with progress_bar() as progress:
            yield Run(checkpoint=Checkpoint(self.out), store=feature_store(self.cache), progress=progress, **settings)

    def finish(self, run: Run, manifest: Manifest, tensors: Tensors) -> None:
        """The checkpoint goes last, so that a full disk loses no training."""
        if run.accelerator.is_main_process:
            self.deliver(manifest, tensors)
            run.checkpoint.discard()

    def deliver(self, manifest: Manifest, tensors: Tensors, score: Callable[[Path], list[Score]] | None = None) -> None:
        """Write the artifact, with the scores that `score` gives a draft of it, and push it."""
        data = list(dict.fromkeys([*manifest.data, *(self.describe or ())]))
        manifest = manifest.model_copy(update={"license": self._terms(manifest.license), "data": data})
        if score:
            with saved_draft(manifest, tensors) as draft:
                manifest = manifest.model_copy(update={"scores": score(draft)})
        for row in manifest.scores:
            tell(f"{row.data}, {row.photos} photos, {row.output}: {row.metrics}")
        tell(f"Wrote {save_artifact(self.out, manifest, tensors)}")
        if self.push_to_hub:
            tell(f"Pushed {push_artifact(self.out, self.push_to_hub, replace=self.replace)}")

    def _terms(self, inherited: str | None) -> str | None:
        if self.license is None:
            return join_terms(inherited, RESEARCH_LICENSE)
        return choose_license(self.license, inherited)


RUN_OPTIONS = options_of(Destination)


def short_name(source: object) -> str:
    """For a card or a report, which name no path. A Hub id or any other text stays as it is."""
    path = Path(str(source)).expanduser()
    return path.resolve().name if str(source) and os.path.exists(path) else str(source)  # noqa: PTH110


def validation_name(validation: str) -> str:
    return f"{short_name(validation)} (validation)"


def feature_store(cache: Path | None) -> FeatureStore:
    check_output_folder(folder := cache.expanduser() if cache else cache_folder() / "features")
    return FeatureStore(folder)


def read_split(data: list[str], validation: str | None, data_options: Values, *, only_seen: bool) -> Split:
    """--split and --list choose among the training data alone. OVCamo's test split never chooses anything."""

    def read(sources: list[str], options: Values) -> PairSet:
        pairs = read_pairs(sources, options)
        if only_seen:
            pairs = pairs.of_classes("seen")
            tell(pairs.notes[-1])
        return pairs

    pairs = read(data, data_options)
    if validation is None:
        return split_pairs(pairs)
    options = {name: value for name, value in data_options.items() if name not in ("split", "list")}
    return split_pairs(pairs, read([validation], options), short_name(validation))


def scenes_of(pairs: PairSet, store: FeatureStore, stage: str) -> Iterator[tuple[Scene, np.ndarray]]:
    with progress_bar() as progress:
        yield from selfcheck.scenes_of(pairs, store, stage, progress)


def run(main: Callable[..., None]) -> None:
    script = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    script.command()(main)
    try:
        script()
    except (CamoSpaceError, OSError) as error:
        tell(f"Error: {error}")
        sys.exit(1)
