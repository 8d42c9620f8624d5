"""A new database tried on pairs that it has not seen: its threshold, its `found` curve and its score."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from PIL import Image

from camo_space.artifacts.manifests import Calibration, DatabaseManifest, Score
from camo_space.evaluation.calibration import evidence_sample, fit_calibration
from camo_space.evaluation.metrics import s_measure, score_map
from camo_space.imaging.outlines import resize_map
from camo_space.imaging.scenes import Scene
from camo_space.pipelines.ragseg import RagSegPipeline
from camo_space.ragseg.database import Database, unit_length

# About what cod-val gives, and how many object-free crops of a database's own weigh as much.
DEFAULT_CALIBRATION = Calibration(midpoint=0.5, slope=10.0)
DEFAULT_WORTH = 40
# An animal reported as an empty frame is lost; an empty frame reported as an animal costs a glance.
MISS_COST = 5.0
HOLD_EVERY = 5
MOST_HELD = 40
# Mean patch features this alike come from one shot: a copy, a crop, a mirror image or the next frame.
DUPLICATE_COSINE = 0.98
THRESHOLDS = (0.25, 0.35, 0.45, 0.55, 0.65)
# A few dozen photos cannot tell smaller gains in S from noise.
LEAST_GAIN = 0.004
# Fewer photos than this choose by luck, so the default threshold stays.
LEAST_TO_CHOOSE = 10
TRIAL_SIDE = 256
SCORING_SIDE = 1024
SAMPLE_SIDE = 320
MOST_SAMPLES = 12


class HeldOut:
    """A scene with its mask, reduced so that holding a few dozen large photos is cheap."""

    def __init__(self, scene: Scene, mask: np.ndarray) -> None:
        self.scene = scene
        image = Image.fromarray(mask)
        image.thumbnail((SCORING_SIDE, SCORING_SIDE), Image.Resampling.NEAREST)
        self.mask = np.asarray(image)


class Holdout:
    """Decides, one photo at a time, which pairs the trial database does not see."""

    def __init__(self, total: int) -> None:
        self._every = max(HOLD_EVERY, -(-total // MOST_HELD))
        self._signatures = np.empty(0, np.float32)
        self._total, self._count, self._groups = total, 0, 0
        self._held = np.zeros(total, bool)
        self._scored: dict[int, HeldOut] = {}

    def takes(self, pair: HeldOut, patches: np.ndarray) -> bool:
        """Whether this pair is held out. A near-duplicate goes where its twins went."""
        index, self._count = self._count, self._count + 1
        if index == 0:
            self._signatures = np.zeros((self._total, patches.shape[1]), np.float32)
        self._signatures[index] = unit_length(patches.mean(axis=0))
        twins = self._twins(index)
        if twins.any():
            self._held[index] = self._held[twins].all()
        else:
            self._groups += 1
            if self._groups % self._every == 0:
                self._held[index], self._scored[index] = True, pair
        return bool(self._held[index])

    def unseen(self) -> list[HeldOut]:
        """One pair of each held-out group that has no twin on the other side."""
        return [pair for index, pair in self._scored.items() if self._held[self._twins(index)].all()]

    def _twins(self, index: int) -> np.ndarray:
        twins = self._signatures @ self._signatures[index] > DUPLICATE_COSINE
        twins[index] = False
        return twins


def check_database(
    trial: Database, held_out: Sequence[HeldOut], device: str | None, report: Callable[[str, int, int], None]
) -> tuple[DatabaseManifest, list[Image.Image]]:
    """The manifest with what the held-out pairs decided and scored, and overlays of some of them."""

    def counted(stage: str) -> Iterable[HeldOut]:
        for done, pair in enumerate(held_out):
            report(stage, done, len(held_out))
            yield pair
        report(stage, len(held_out), len(held_out))

    manifest = calibrated(trial, ((pair.scene, pair.mask) for pair in counted("Calibrating")), device)
    find = RagSegPipeline("fast", Database(manifest, trial.tensors), device)
    totals = dict.fromkeys(THRESHOLDS, 0.0)
    for pair in counted("Choosing the threshold"):
        truth = resize_map(pair.mask, (TRIAL_SIDE, TRIAL_SIDE)) > 0.5
        for threshold in THRESHOLDS:
            soft_map = find(pair.scene, threshold=threshold).outline.soft_map
            totals[threshold] += s_measure(resize_map(soft_map, (TRIAL_SIDE, TRIAL_SIDE)), truth) / len(held_out)
    totals[manifest.threshold] += LEAST_GAIN if len(held_out) >= LEAST_TO_CHOOSE else 1
    best = max(totals, key=totals.__getitem__)
    rows: dict[str, list[dict[str, float]]] = {"soft map": [], "binary mask": []}
    samples: list[Image.Image] = []
    for pair in counted("Scoring"):
        result, size = find(pair.scene, threshold=best), (pair.mask.shape[1], pair.mask.shape[0])
        rows["soft map"].append(score_map(resize_map(result.outline.soft_map, size), pair.mask))
        rows["binary mask"].append(score_map(result.outline.owners_at(size) > 0, pair.mask))
        if len(samples) < MOST_SAMPLES:
            samples.append(result.overlay(SAMPLE_SIDE))
    scores = [
        Score(
            data="held-out pairs, which also chose the threshold",
            photos=len(held_out),
            output=output,
            metrics={name: float(np.mean([row[name] for row in scored])) for name in scored[0]},
        )
        for output, scored in rows.items()
    ]
    return manifest.model_copy(update={"threshold": best, "scores": scores}), samples


def calibrated(database: Database, pairs: Iterable[tuple[Scene, np.ndarray]], device: str | None) -> DatabaseManifest:
    """The manifest with its `found` curve fitted on these pairs and their crops."""
    find = RagSegPipeline("fast", database, device)
    sample = evidence_sample(pairs, lambda scene, view: find.evidence(scene, view, find.defaults))
    return database.manifest.model_copy(
        update={
            "calibration": fit_calibration(
                *sample, DEFAULT_CALIBRATION, miss_cost=MISS_COST, default_worth=DEFAULT_WORTH
            )
        }
    )
