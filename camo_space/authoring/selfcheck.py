"""A new database tried on pairs that it has not seen: its threshold, its `found` curve and its score."""

import tempfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from camo_space.artifacts.manifests import Calibration, DatabaseManifest
from camo_space.data.pairs import PairSet, load_pairs
from camo_space.evaluation.calibration import evidence_sample, fit_calibration
from camo_space.evaluation.metrics import s_measure
from camo_space.evaluation.scoring import evaluate
from camo_space.imaging.outlines import resize_map
from camo_space.imaging.scenes import FeatureStore, Scene
from camo_space.pipelines.ragseg import RagSegPipeline
from camo_space.progress import Progress, counted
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
TRIAL_SIZE = (256, 256)
SCORING_SIDE = 1024
SAMPLE_SIDE = 320
MOST_SAMPLES = 12


class Holdout:
    """Decides, one photo at a time, which pairs the trial database does not see."""

    def __init__(self, total: int, width: int) -> None:
        self._every = max(HOLD_EVERY, -(-total // MOST_HELD))
        self._signatures, self._held = np.zeros((total, width), np.float32), np.zeros(total, bool)
        self._groups = 0
        self._scored: list[int] = []

    def takes(self, index: int, patches: np.ndarray) -> bool:
        """Whether this pair is held out. A near-duplicate goes where its twins went."""
        self._signatures[index] = unit_length(patches.mean(axis=0))
        twins = self._twins(index)
        if twins.any():
            self._held[index] = self._held[twins].all()
        else:
            self._groups += 1
            if self._groups % self._every == 0:
                self._held[index] = True
                self._scored.append(index)
        return bool(self._held[index])

    def unseen(self) -> list[int]:
        """One pair of each held-out group that has no twin on the other side."""
        return [index for index in self._scored if self._held[self._twins(index)].all()]

    def _twins(self, index: int) -> np.ndarray:
        twins = self._signatures @ self._signatures[index] > DUPLICATE_COSINE
        twins[index] = False
        return twins


def check_database(
    trial: Database, held_out: PairSet, device: str | None, progress: Progress | None
) -> tuple[DatabaseManifest, list[Image.Image]]:
    """The manifest with what the held-out pairs decided and scored, and overlays of some of them."""
    with tempfile.TemporaryDirectory() as scratch:
        pairs, store = _reduced(held_out, Path(scratch, "pairs")), FeatureStore(Path(scratch, "features"))
        manifest = calibrated(trial, scenes_of(pairs, store, "Calibrating", progress), device)
        find = RagSegPipeline("fast", Database(manifest, trial.tensors), device)
        threshold, data = manifest.threshold, "held-out pairs"
        if len(pairs) >= LEAST_TO_CHOOSE:
            threshold = _best_threshold(find, scenes_of(pairs, store, "Choosing the threshold", progress), threshold)
            data += ", which also chose the threshold"
        scores = evaluate(find, pairs, store=store, progress=progress, threshold=threshold).scores(data)
        shown = (Scene(pair.photo, store) for pair in islice(pairs, MOST_SAMPLES))
        samples = [find(scene, threshold=threshold).overlay(SAMPLE_SIDE) for scene in shown]
    return manifest.model_copy(update={"threshold": threshold, "scores": scores}), samples


def calibrated(database: Database, pairs: Iterable[tuple[Scene, np.ndarray]], device: str | None) -> DatabaseManifest:
    """The manifest with its `found` curve fitted on these pairs and their crops."""
    find = RagSegPipeline("fast", database, device)
    sample = evidence_sample(pairs, lambda scene, view: find.evidence(scene, view, find.defaults))
    curve = fit_calibration(*sample, DEFAULT_CALIBRATION, miss_cost=MISS_COST, default_worth=DEFAULT_WORTH)
    return database.manifest.model_copy(update={"calibration": curve})


def scenes_of(
    pairs: PairSet, store: FeatureStore | None, stage: str, progress: Progress | None
) -> Iterator[tuple[Scene, np.ndarray]]:
    """Each pair's scene and mask, one at a time."""
    return ((Scene(pair.photo, store), pair.mask) for pair in counted(pairs, len(pairs), stage, progress))


def _reduced(pairs: PairSet, folder: Path) -> PairSet:
    """Small copies on disk: a pair is scored at its own size, and for a large photo that takes gigabytes."""
    for kind in ("images", "masks"):
        (folder / kind).mkdir(parents=True)
    for index, pair in enumerate(pairs):
        photo, name = pair.photo.working.copy(), f"{index:04}.png"
        photo.thumbnail((SCORING_SIDE, SCORING_SIDE))
        # The pixels alone: they are upright and in sRGB already, whatever the photo's tags say.
        Image.fromarray(np.asarray(photo)).save(folder / "images" / name, compress_level=1)
        Image.fromarray(pair.mask).resize(photo.size, Image.Resampling.NEAREST).save(folder / "masks" / name)
    return load_pairs(folder, foreground="white")


def _best_threshold(find: RagSegPipeline, pairs: Iterable[tuple[Scene, np.ndarray]], default: float) -> float:
    trials = [
        [
            s_measure(
                resize_map(find(scene, threshold=threshold).probability, TRIAL_SIZE), resize_map(mask, TRIAL_SIZE) > 0.5
            )
            for threshold in THRESHOLDS
        ]
        for scene, mask in pairs
    ]
    return nearest_good_threshold(np.mean(trials, axis=0).tolist(), default)


def nearest_good_threshold(scores: list[float], default: float) -> float:
    """Of the `THRESHOLDS` that score as well as the best, within noise, the one nearest to the default."""
    good = [threshold for threshold, score in zip(THRESHOLDS, scores, strict=True) if score >= max(scores) - LEAST_GAIN]
    return min(good, key=lambda threshold: abs(threshold - default))
