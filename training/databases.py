"""Make a bundled database: `python -m training.databases DATA --out DIR --validation PAIRS`.

Unlike `camo-space db build`, it calibrates and scores on a separate validation set, and it can join databases.
"""

from pathlib import Path
from typing import Annotated

import typer

from camo_space.artifacts.licenses import join_terms
from camo_space.artifacts.manifests import Score
from camo_space.authoring.databases import build_database, merge_databases
from camo_space.authoring.selfcheck import calibrated, scenes_of
from camo_space.console import DATA_OPTIONS, Device, Values, read_pairs, with_options
from camo_space.evaluation import evaluate
from camo_space.hub.sources import unambiguous
from camo_space.pipelines.ragseg import RagSegPipeline
from camo_space.progress import progress_bar, tell
from camo_space.ragseg.database import Database
from training import runs


@with_options(run_options=runs.RUN_OPTIONS, data_options=DATA_OPTIONS)
def main(
    sources: Annotated[list[str], typer.Argument(help="Sets of pairs; with --merge, databases.")],
    *,
    out: runs.Out,
    recipe: Annotated[str, typer.Option(help="fitted, or paper.")] = "fitted",
    merge: Annotated[bool, typer.Option("--merge", help="Join the sources, which are databases.")] = False,
    every: Annotated[int, typer.Option(help="Use every Nth pair.", min=1)] = 1,
    threshold: Annotated[float | None, typer.Option(help="The default threshold.", min=0.01, max=0.99)] = None,
    validation: Annotated[
        list[str] | None, typer.Option(help="Pairs to calibrate and score on. Can be repeated.")
    ] = None,
    device: Device = None,
    run_options: Values,
    data_options: Values,
) -> None:
    """Build or join a database, then calibrate and score it."""
    destination = runs.Destination(out, **run_options)
    store = runs.feature_store(destination.cache)
    parts = {source: Database.load(unambiguous(source)) for source in sources if merge}
    destination.check("database", inherited=join_terms(*(part.manifest.license for part in parts.values())))
    checks = {source: read_pairs([source], {}) for source in validation or ()}
    with progress_bar() as progress:
        if merge:
            built = merge_databases(parts, progress=progress)
        else:
            pairs = read_pairs(sources, data_options)
            pairs = pairs.select(range(0, len(pairs), every))
            built = build_database(
                pairs, recipe=recipe, hold_out=not checks, device=device, progress=progress, store=store
            )
        scenes = (scene for pairs in checks.values() for scene in scenes_of(pairs, store, "Calibrating", progress))
        manifest = calibrated(built.database, scenes, device) if checks else built.database.manifest
    for note in built.notes:
        tell(note)

    def measured(draft: Path) -> list[Score]:
        find = RagSegPipeline("fast", draft, device)
        with progress_bar() as progress:
            reports = {
                source: evaluate(find, pairs, store=store, progress=progress) for source, pairs in checks.items()
            }
        return [score for source, report in reports.items() for score in report.scores(runs.validation_name(source))]

    changes = {"data": destination.describe or manifest.data, "threshold": threshold or manifest.threshold}
    destination.deliver(manifest.model_copy(update=changes), built.database.tensors, measured if checks else None)


if __name__ == "__main__":
    runs.run(main)
