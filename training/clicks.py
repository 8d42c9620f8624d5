"""Fit and measure corrections by click: `python -m training.clicks DATA [--fit]`.

Each simulated click lands at the centre of the largest error. The fit uses every other pair, so the rest are
reported apart as well.
"""

import json
import math
from collections.abc import Iterator
from statistics import fmean
from typing import Annotated

import cv2
import numpy as np
import torch
import typer
from torch.nn.functional import binary_cross_entropy_with_logits
from tqdm import trange

from camo_space import Pipeline, Scene, pipeline
from camo_space.clicks import corrections
from camo_space.clicks.vote import CUES, GRID, SIDE_CUE, WEIGHTS_FILE, Voter, trained_voter
from camo_space.console import Data, read_pairs
from camo_space.imaging.outlines import MASK_LEVEL
from camo_space.imaging.regions import area_of
from camo_space.imaging.views import PLAIN
from camo_space.options import Click
from training import runs

CLICKS = 3
# The baseline paints a disc of each of these radii, as shares of the photo's shorter side.
DISC_RADII = (0.02, 0.04, 0.06)
FIT_CLICKS = 4
EPOCHS = 16
BATCH = 8
LEARNING_RATE = 0.006
ENTROPY_WEIGHT = 0.2
# In cells. A tiny object would otherwise outweigh all others.
LEAST_UNION = 500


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


def examples(find: Pipeline, scene: Scene, mask: np.ndarray) -> Iterator[np.ndarray]:
    """For each simulated click: its cues, then each cell's share that is on the click's side now, and that should be.

    The present voter answers the clicks, so later clicks meet the mistakes that it leaves.
    """
    draft = find.draft(scene, find.defaults)
    soft_map = corrections.on_canvas(draft.soft_map * find(scene).found)
    side = len(soft_map)
    clicks: list[Click] = []
    truth = PLAIN.coverage(mask, side) > 0.5
    while len(clicks) < FIT_CLICKS and (click := next_click(soft_map > MASK_LEVEL, truth)):
        clicks.append(((click[0] + 0.5) / side, (click[1] + 0.5) / side, click[2]))
        view, inside = corrections.judged_in(draft.close, clicks)
        seen = area_of(view, soft_map)
        cues = find.clicker(scene, view).cues(seen, inside)
        shares = [PLAIN.coverage(cells == click[2], GRID) for cells in (seen > MASK_LEVEL, area_of(view, truth))]
        yield np.concatenate([cues, shares]).astype(np.float16)
        seen[:] = corrections.apply_vote(seen, trained_voter().on(cues), inside)


def vote_loss(votes: torch.Tensor, batch: torch.Tensor) -> torch.Tensor:
    """The IoU that is lost after the click, plus the cross-entropy of the cells that it could change."""
    adds, now, wanted = batch[:, SIDE_CUE] > 0, batch[:, CUES], batch[:, CUES + 1]
    mask, truth = (torch.where(adds, cells, 1 - cells) for cells in (now + (1 - now) * votes.sigmoid(), wanted))
    overlap = (mask * truth).sum((1, 2))
    union = (mask + truth).sum((1, 2)) - overlap + 1
    entropy = binary_cross_entropy_with_logits(votes, wanted, 1 - now, reduction="none").sum((1, 2))
    return (1 - overlap / union + ENTROPY_WEIGHT * entropy / union.detach().clamp(min=LEAST_UNION)).mean()


def fit_voter(table: torch.Tensor) -> Voter:
    torch.manual_seed(0)
    voter, steps = Voter(), EPOCHS * math.ceil(len(table) / BATCH)
    optimizer = torch.optim.AdamW(voter.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, total_steps=steps, pct_start=0.1)
    for _ in trange(EPOCHS, desc="Fitting"):
        for indices in torch.randperm(len(table)).split(BATCH):
            batch = table[indices].float().rot90(int(torch.randint(4, ())), (2, 3))
            vote_loss(voter(batch[:, :CUES]), batch).backward()
            torch.nn.utils.clip_grad_norm_(voter.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
    return voter


def save_voter(voter: Voter) -> None:
    weights = {
        name: tensor.double().round(decimals=4).flatten().tolist() for name, tensor in voter.state_dict().items()
    }
    WEIGHTS_FILE.write_text(json.dumps(weights, separators=(",", ":")) + "\n", encoding="utf-8")


def main(
    data: Data,
    fit: Annotated[
        bool, typer.Option("--fit", help="Replace the package's click_vote.json, and measure nothing.")
    ] = False,
    cache: runs.Cache = None,
) -> None:
    pairs, store, finds = read_pairs(data, {}), runs.feature_store(cache), [pipeline("cos"), pipeline("rag-seg")]
    if fit:
        scenes = runs.scenes_of(pairs.select(range(0, len(pairs), 2)), store, "Clicking")
        table = [example for scene, mask in scenes for find in finds for example in examples(find, scene, mask)]
        save_voter(fit_voter(torch.from_numpy(np.stack(table))))
        return
    for find in finds:
        rows = [simulate(find, scene, mask) for scene, mask in runs.scenes_of(pairs, store, find.task)]
        for name, part in (("all pairs", rows), ("pairs outside the fit", rows[1::2])):
            print(
                f"{find.task}, {name}: " + ", ".join(f"{key} {fmean(row[key] for row in part):.4f}" for key in rows[0])
            )


if __name__ == "__main__":
    runs.run(main)
