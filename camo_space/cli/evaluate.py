"""`camo-space evaluate`."""

import itertools
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import camo_space
from camo_space.console import CALL_OPTIONS, DATA_OPTIONS, PIPELINE_OPTIONS, Data, Values, read_pairs, with_options
from camo_space.errors import CamoSpaceError
from camo_space.progress import progress_bar, tell

if TYPE_CHECKING:
    from camo_space.evaluation import Report


@with_options(pipeline_options=PIPELINE_OPTIONS, call_options=CALL_OPTIONS, data_options=DATA_OPTIONS)
def evaluate(
    data: Data,
    *,
    predictions: Annotated[Path | None, typer.Option(help="Score this folder of another method's maps.")] = None,
    json_file: Annotated[Path | None, typer.Option("--json", help="Also write the scores and protocol here.")] = None,
    cache: Annotated[Path | None, typer.Option(help="Keep encoder features in this folder for later runs.")] = None,
    every: Annotated[int, typer.Option(min=1, help="Score every Nth pair, from the first.")] = 1,
    only: Annotated[
        Literal["seen", "unseen"] | None, typer.Option(help="Keep these of OVCamo's classes, and name among them.")
    ] = None,
    pipeline_options: Values,
    call_options: Values,
    data_options: Values,
) -> None:
    """Score a pipeline, or saved predictions, against true masks."""
    from camo_space import evaluation
    from camo_space.imaging.scenes import FeatureStore

    if json_file:
        json_file.parent.mkdir(parents=True, exist_ok=True)
        if json_file.is_dir() or any(json_file.resolve() == Path(source).resolve() for source in data):
            raise CamoSpaceError(f"--json is {json_file}, a folder or the data itself; expected a file for the scores.")
    if not predictions:
        find = camo_space.pipeline(**pipeline_options)
        find.resolve(**call_options)
    elif unused := [*pipeline_options, *call_options, *(["cache"] if cache else [])]:
        raise CamoSpaceError(f"--{unused[0].replace('_', '-')} does not apply with --predictions. Leave one out.")

    pairs = read_pairs(data, data_options, preferred_split="test")
    told = len(pairs.notes)
    pairs = pairs.of_classes(only) if only else pairs
    pairs = pairs.select(range(0, len(pairs), every))
    with progress_bar() as progress:
        if predictions:
            report = evaluation.evaluate_predictions(predictions, pairs, progress=progress)
        else:
            store = FeatureStore(cache) if cache else None
            report = evaluation.evaluate(find, pairs, store=store, progress=progress, **call_options)
    for note in report.notes[told:]:
        tell(note)
    print(_table(report))
    if json_file:
        report.settings.update(pipeline_options, data=data, every=every, only=only, **data_options)
        json_file.write_text(json.dumps(report.to_dict(), indent=2, default=str) + "\n", encoding="utf-8")


def _table(report: "Report") -> str:
    blocks = []
    for metrics, rows in itertools.groupby(report.rows, lambda row: list(row.metrics)):
        lines = [f"{'output':<20}{'photos':>7}" + "".join(f"{name:>8}" for name in metrics)]
        for row in rows:
            lines.append(
                f"{row.output:<20}{row.photos:>7}" + "".join(f"{value:8.3f}" for value in row.metrics.values())
            )
        blocks.append("\n".join(lines))
    return "\n\n".join([*blocks, f"Found something in {report.found} of {report.photos} photos."])
