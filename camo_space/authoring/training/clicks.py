"""Fitting the click vote to simulated clicks, each at the centre of the largest error."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

from camo_space.artifacts.licenses import RESEARCH_LICENSE
from camo_space.artifacts.manifests import ClicksManifest
from camo_space.authoring.selfcheck import scenes_of
from camo_space.authoring.training.loop import Schedule, Summary, fit
from camo_space.authoring.training.runs import Run, Tensors
from camo_space.authoring.training.samples import Batch, ClickSamples
from camo_space.clicks.corrections import judged_in
from camo_space.clicks.cues import CUES, GRID, SIDE_CUE
from camo_space.clicks.modules import Voter
from camo_space.data.pairs import PairSet
from camo_space.errors import CamoSpaceError
from camo_space.imaging.outlines import MASK_LEVEL
from camo_space.imaging.regions import area_of
from camo_space.imaging.scenes import Scene
from camo_space.imaging.views import PLAIN, Point
from camo_space.options import Click
from camo_space.pipelines import Pipeline, pipeline
from camo_space.pipelines.steps import as_shown
from camo_space.runtime.eager import tensors_of

TASKS = ("cos", "rag-seg")
# It learns from the mistakes of the bundled artifacts.
INHERITED_TERMS = RESEARCH_LICENSE
CLICKS = 4
SCHEDULE = Schedule(
    optimizer="adamw", learning_rate=0.006, batch=8, epochs=16, warm_up=0.1, weight_decay=0.05, clip_norm=1.0
)
ENTROPY_WEIGHT = 0.2
# In cells. A tiny object would otherwise outweigh all others.
LEAST_UNION = 500


def train_click_vote(pairs: PairSet, run: Run) -> tuple[ClicksManifest, Tensors]:
    finds = [pipeline(task, device=run.runtime().device) for task in TASKS]
    with run.accelerator.main_process_first():
        scenes = scenes_of(pairs, run.store, "Clicking", run.progress)
        grids = [grid for scene, mask in scenes for find in finds for grid in examples(find, scene, mask)]
    if not grids:
        raise CamoSpaceError("The masks of these pairs need no click, so there is nothing to learn. Give other pairs.")
    voter, summary = fit_voter(grids, run, sets=[pairs], settings=[find.fingerprint for find in finds])
    training = {"photos": len(pairs), "clicks": len(grids), **summary}
    return ClicksManifest(license=INHERITED_TERMS, training=training), tensors_of(voter)


def next_click(mask: np.ndarray, truth: np.ndarray) -> Click | None:
    """The deepest pixel of the largest connected error."""
    errors = []
    for wrong in (truth & ~mask, mask & ~truth):
        _, parts, stats, _ = cv2.connectedComponentsWithStats(wrong.view(np.uint8))
        if len(stats) > 1:
            errors.append(parts == 1 + stats[1:, cv2.CC_STAT_AREA].argmax())
    if not errors:
        return None
    largest = np.pad(max(errors, key=np.count_nonzero), 1).view(np.uint8)
    row, column = divmod(int(cv2.distanceTransform(largest, cv2.DIST_L2, 3)[1:-1, 1:-1].argmax()), truth.shape[1])
    return column, row, bool(truth[row, column])


def examples(find: Pipeline, scene: Scene, mask: np.ndarray) -> Iterator[np.ndarray]:
    """For each simulated click: its cues, then each cell's share that is on the click's side now, and that should be.

    The present vote answers the clicks, so later clicks meet the mistakes that it leaves.
    """
    result, clicks = find(scene), list[Point]()
    shown, close = as_shown(result.outline.soft_map, found=result.found), result.stages.view
    for _ in range(CLICKS):
        soft_map = find.corrector.correct(scene, shown, clicks, close)
        truth = PLAIN.coverage(mask, side := len(soft_map)) > 0.5
        if not (click := next_click(soft_map > MASK_LEVEL, truth)):
            return
        clicks.append(((click[0] + 0.5) / side, (click[1] + 0.5) / side, click[2]))
        view, inside = judged_in(close, clicks)
        seen = area_of(view, soft_map)
        shares = [PLAIN.coverage(cells == click[2], GRID) for cells in (seen > MASK_LEVEL, area_of(view, truth))]
        yield np.concatenate([find.corrector.cues(scene, view, seen, inside), shares]).astype(np.float16)


def fit_voter(
    grids: Sequence[np.ndarray], run: Run, *, sets: Sequence[PairSet] = (), settings: object = None
) -> tuple[Voter, Summary]:
    """The last weights are kept, so no pairs are held out."""
    torch.manual_seed(run.seed)
    objective, samples = Objective().to(run.accelerator.device), ClickSamples(grids, run.seed)
    return objective.voter, fit(objective, samples, None, run, schedule=SCHEDULE, sets=sets, settings=settings)


class Objective(nn.Module):
    """The IoU that is lost after the click, plus the cross-entropy of the cells that it could change."""

    def __init__(self) -> None:
        super().__init__()
        self.voter = Voter()

    def forward(self, batch: Batch) -> torch.Tensor:
        grids = batch["grids"]
        (votes,) = self.voter(grids[:, :CUES])
        adds, now, wanted = grids[:, SIDE_CUE] > 0, grids[:, CUES], grids[:, CUES + 1]
        mask, truth = (torch.where(adds, cells, 1 - cells) for cells in (now + (1 - now) * votes.sigmoid(), wanted))
        overlap = (mask * truth).sum((1, 2))
        union = (mask + truth).sum((1, 2)) - overlap + 1
        entropy = binary_cross_entropy_with_logits(votes, wanted, 1 - now, reduction="none").sum((1, 2))
        return (1 - overlap / union + ENTROPY_WEIGHT * entropy / union.detach().clamp(min=LEAST_UNION)).mean()
