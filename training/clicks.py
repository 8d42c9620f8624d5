"""Fit and measure corrections by click: `python -m training.clicks DATA [--fit]`.

Each simulated click lands at the centre of the largest error. The fit uses every other pair, so the rest are
reported apart as well.
"""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Annotated

import cv2
import numpy as np
import typer
from scipy.optimize import minimize
from scipy.special import expit

from camo_space import Pipeline, Scene, pipeline
from camo_space.cli.shared import Data, read_pairs
from camo_space.evaluation import PairSet
from camo_space.options import Click
from camo_space.outlines import MASK_LEVEL, resize_map
from camo_space.pipelines import corrections
from camo_space.scenes import PLAIN, FeatureStore
from training import runs

CLICKS = 3
# The baseline paints a disc of each of these radii, as shares of the photo's shorter side.
DISC_RADII = (0.02, 0.04, 0.06)
CELLS_PER_CLICK = 1500


def next_click(mask: np.ndarray, truth: np.ndarray) -> Click | None:
    """The deepest pixel of the largest connected error."""
    errors = []
    for wrong in (truth & ~mask, mask & ~truth):
        _, parts, stats, _ = cv2.connectedComponentsWithStats(wrong.view(np.uint8))
        if len(stats) > 1:
            errors.append(parts == 1 + stats[1:, cv2.CC_STAT_AREA].argmax())
    if not errors:
        return None
    depth = cv2.distanceTransform(np.pad(max(errors, key=np.count_nonzero), 1).view(np.uint8), cv2.DIST_L2, 3)[
        1:-1, 1:-1
    ]
    row, column = divmod(int(depth.argmax()), truth.shape[1])
    return column, row, bool(truth[row, column])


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


def fitted_weights(finds: Sequence[Pipeline], pairs: PairSet, store: FeatureStore) -> dict[bool, tuple[float, ...]]:
    """Logistic regression over the cells that a click could change, weighted as they would move the IoU."""
    random, rows = np.random.default_rng(0), defaultdict(list)
    for scene, mask in runs.scenes_of(pairs, store, "Clicking"):
        truth, small = (PLAIN.coverage(mask, side) > 0.5 for side in (corrections.FAST_SIZE, corrections.GRID))
        for find in finds:
            soft_map, clicker = resize_map(find(scene).outline.soft_map, truth.shape), find.clicker(scene)
            clicks: list[Click] = []
            while len(clicks) < CLICKS and (click := next_click(soft_map > MASK_LEVEL, truth)):
                on_object = click[2]
                clicks.append(((click[0] + 0.5) / len(truth), (click[1] + 0.5) / len(truth), on_object))
                cues, now = clicker.cues(soft_map, clicks), resize_map(soft_map, small.shape) > MASK_LEVEL
                cells = np.flatnonzero(now != on_object)
                kept = random.permutation(cells)[:CELLS_PER_CLICK]
                weight = len(cells) / max(1, len(kept)) / max(1, int(np.count_nonzero(now | small)))
                labels = small.ravel()[kept] == on_object
                rows[on_object].append(
                    np.column_stack([cues.reshape(small.size, -1)[kept], labels, np.full(len(kept), weight)])
                )
                soft_map = corrections.apply_vote(soft_map, cues @ corrections.WEIGHTS[on_object], clicks)
    return {side: _regress(np.concatenate(rows[side])) for side in (True, False)}


def _regress(table: np.ndarray) -> tuple[float, ...]:
    cues, labels, weights = table[:, :-2], table[:, -2], table[:, -1] / table[:, -1].sum()

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        votes = cues @ coefficients
        return weights @ (np.logaddexp(0, votes) - labels * votes), cues.T @ (weights * (expit(votes) - labels))

    return tuple(minimize(loss, np.zeros(cues.shape[1]), jac=True).x.round(3).tolist())


def main(
    data: Data,
    fit: Annotated[
        bool, typer.Option("--fit", help="Print new weights for corrections.py, and measure nothing.")
    ] = False,
    cache: runs.Cache = None,
) -> None:
    pairs, store, finds = read_pairs(data, {}), runs.feature_store(cache), [pipeline("cos"), pipeline("rag-seg")]
    if fit:
        print(fitted_weights(finds, pairs.select(range(0, len(pairs), 2)), store))
        return
    for find in finds:
        rows = [simulate(find, scene, mask) for scene, mask in runs.scenes_of(pairs, store, find.task)]
        for name, part in (("all pairs", rows), ("pairs outside the fit", rows[1::2])):
            print(
                f"{find.task}, {name}: " + ", ".join(f"{key} {fmean(row[key] for row in part):.4f}" for key in rows[0])
            )


if __name__ == "__main__":
    runs.run(main)
