"""Measure corrections by click, or fit their vote: `python -m training.clicks DATA [--fit --out DIR]`."""

from pathlib import Path
from statistics import fmean
from typing import Annotated

import cv2
import numpy as np
import typer

from camo_space import CamoSpaceError, Pipeline, Scene, pipeline
from camo_space.authoring.training.clicks import INHERITED_TERMS, TASKS, next_click, train_click_vote
from camo_space.console import DATA_OPTIONS, Data, Values, read_pairs, with_options
from camo_space.data.documents import read_lines
from camo_space.options import Click
from training import runs
from training.figures import FIGURE_OPTIONS, Figures, Row

CLICKS = 3
# The baseline paints a disc of each of these radii, as shares of the photo's shorter side.
DISC_RADII = (0.02, 0.04, 0.06)
LEARNED_FROM = Path(__file__).parent / "splits" / "click-vote.txt"


def iou(mask: np.ndarray, truth: np.ndarray) -> float:
    return float(np.count_nonzero(mask & truth) / max(1, int(np.count_nonzero(mask | truth))))


def simulate(find: Pipeline, scene: Scene, truth: np.ndarray) -> dict[str, float]:
    """IoU before any click, after each click, and after painting discs instead."""
    first = mask = find(scene).mask
    scores = {"no click": iou(first, truth)}
    clicks: list[Click] = []
    for count in range(1, CLICKS + 1):
        if click := next_click(mask, truth):
            clicks.append(click)
            mask = find(scene, points=clicks).mask
        scores[f"click {count}"] = iou(mask, truth)
    for radius in DISC_RADII:
        painted = first.astype(np.uint8)
        for _ in range(CLICKS):
            if click := next_click(painted > 0, truth):
                cv2.circle(painted, click[:2], round(radius * min(truth.shape)), int(click[2]), cv2.FILLED)
        scores[f"discs of {radius:.0%}"] = iou(painted > 0, truth)
    return scores


@with_options(figure_options=FIGURE_OPTIONS, run_options=runs.RUN_OPTIONS, data_options=DATA_OPTIONS)
def main(
    data: Data,
    *,
    fit: Annotated[bool, typer.Option("--fit", help="Fit a vote on every other pair, and measure nothing.")] = False,
    out: Annotated[Path | None, typer.Option(help="With --fit, a new folder for the artifact.")] = None,
    figure_options: Values,
    run_options: Values,
    data_options: Values,
) -> None:
    """Mean IoU after clicks at the centre of the largest error, also on the pairs that the bundled vote never saw."""
    if fit != (out is not None):
        raise CamoSpaceError("--fit and --out go together. Give both to fit a vote, or neither to measure.")
    if unused := figure_options.keys() - {"every"} if fit else run_options.keys() - {"cache"}:
        flag = min(unused).removesuffix("_file").replace("_", "-")
        raise CamoSpaceError(f"--{flag} does not apply {'with' if fit else 'without'} --fit. Leave it out.")
    figures = Figures("clicks", data, data_options, **figure_options)
    if out:
        destination = runs.Destination(out, **run_options)
        destination.check("clicks", inherited=INHERITED_TERMS)
        with destination.start() as run:
            pairs = figures.thinned(read_pairs(data, data_options))
            manifest, tensors = train_click_vote(pairs.select(range(0, len(pairs), 2)), run)
        destination.finish(run, manifest, tensors)
        return
    store, learned = runs.feature_store(run_options.get("cache")), set(read_lines(LEARNED_FROM))
    pairs, rows = figures.thinned(read_pairs(data, data_options, preferred_split="test")), list[Row]()
    for find in map(pipeline, TASKS):
        scores = [simulate(find, scene, mask) for scene, mask in runs.scenes_of(pairs, store, find.task)]
        outside = [score for name, score in zip(pairs.names, scores, strict=True) if name not in learned]
        for name, part in (("all", scores), ("outside the fit", outside)):
            means = {key: fmean(score[key] for score in part) if part else None for key in scores[0]}
            rows.append({"task": find.task, "pairs": name, "photos": len(part), **means})
    figures.report(rows)


if __name__ == "__main__":
    runs.run(main)
