"""Scores a pipeline, or another method's saved maps, on a set of pairs."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from camo_space.concurrency import batches, map_ahead
from camo_space.data.classes import class_key
from camo_space.data.pairs import Pair, PairSet
from camo_space.errors import CamoSpaceError
from camo_space.evaluation.metrics import METRICS, WRONG_CLASS, score_map
from camo_space.evaluation.predictions import MIDDLE_GREY, Predictions
from camo_space.evaluation.reports import BINARY, NAMES, SOFT, Report, ScoreRow
from camo_space.files import list_some
from camo_space.imaging.scenes import FeatureStore, Scene
from camo_space.progress import Progress

if TYPE_CHECKING:
    from camo_space.pipelines import Pipeline

Record = dict[str, Any]


def evaluate(
    find: "Pipeline",
    pairs: PairSet,
    *,
    store: FeatureStore | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Report:
    """Run the pipeline `find` on every pair. Reading and scoring overlap with the model."""
    _refuse_empty(pairs)
    naming = find.task == "ovcos"
    if naming and options.get("labels") is None:
        options["labels"] = pairs.vocabulary
    resolved = find.resolve(**options)
    notes = list(pairs.notes)
    if naming and not any(pairs.labels):
        notes.append("Names are not scored: classes come from OVCamo's JSON files or COD10K's file names.")
    if isinstance(resolved.labels, tuple):
        offered = set(map(class_key, resolved.labels))
        if absent := sorted({label for label in pairs.labels if label and class_key(label) not in offered}):
            notes.append(f"Not among the labels, and so always named wrongly: {list_some(absent)}.")

    def run() -> Iterable[tuple[Pair, Any]]:
        loaded = map_ahead(lambda pair: (pair, Scene(pair.photo, store)), pairs, find.runtime.batch)
        for batch in batches(loaded, find.runtime.batch):
            yield from zip((pair for pair, _ in batch), find([scene for _, scene in batch], **options), strict=True)

    def score(done: tuple[Pair, Any]) -> Record:
        pair, result = done
        ranking = list(result.scores or ()) if naming else None
        return _score_pair(pair, result.probability, result.mask, ranking) | {"confidence": result.confidence}

    settings = {"task": find.task, "preset": find.preset, "precision": find.runtime.precision}
    settings |= {"fingerprint": find.fingerprint, **resolved.given()}
    return _report(map_ahead(score, run(), 1), pairs, settings, notes, progress)


def evaluate_predictions(folder: str | Path, pairs: PairSet, *, progress: Progress | None = None) -> Report:
    """Score masks or soft maps named as the photos are. A soft map's binary mask is the map cut at its middle grey."""
    _refuse_empty(pairs)
    predictions = Predictions(Path(folder).expanduser(), pairs)

    def score(pair: Pair) -> Record:
        levels = predictions.levels(pair)
        return _score_pair(pair, levels, levels > MIDDLE_GREY, predictions.ranking(pair), ranks=(1,))

    report = _report(map_ahead(score, pairs, 2), pairs, {"predictions": str(folder)}, list(pairs.notes), progress)
    if predictions.resized:
        report.notes.append(f"Predictions resized to their photos: {list_some(sorted(predictions.resized))}.")
    return report


def _refuse_empty(pairs: PairSet) -> None:
    if not pairs:
        raise CamoSpaceError("There are no pairs to score.")


def _score_pair(
    pair: Pair, soft: np.ndarray, mask: np.ndarray, ranking: list[str] | None, ranks: tuple[int, ...] = (1, 5)
) -> Record:
    """`ranking` holds the method's names, best first; None for a method that names nothing."""
    record: Record = {"name": pair.name, "found": bool(mask.any())}
    right = None
    if ranking is not None and pair.label:
        hits = [class_key(name) == class_key(pair.label) for name in ranking[: max(ranks)]]
        right = any(hits[:1])
        record |= {"class": pair.label, "label": next(iter(ranking), None)}
        record[NAMES] = {f"top-{rank}": float(any(hits[:rank])) for rank in ranks}
    record[BINARY] = score_map(mask, pair.mask, named_rightly=right)
    is_binary = np.array_equal(soft, mask * np.uint8(255) if soft.dtype == np.uint8 else mask)
    record[SOFT] = record[BINARY] if is_binary else score_map(soft, pair.mask, named_rightly=right)
    return record


def _report(
    scored: Iterable[Record], pairs: PairSet, settings: dict[str, Any], notes: list[str], progress: Progress | None
) -> Report:
    pooled: list[tuple[Pair, Record]] = []
    sets = defaultdict(list)
    for pair, record in zip(pairs, scored, strict=True):
        pooled.append((pair, record))
        for name in pair.sets:
            sets[name].append((pair, record))
        if progress:
            progress("Scoring", len(pooled), len(pairs))

    def summary(members: list[tuple[Pair, Record]]) -> Report:
        records = [record for _, record in members]
        digest = hashlib.sha256("".join(sorted(pair.digest for pair, _ in members)).encode()).hexdigest()[:16]
        found = sum(record["found"] for record in records)
        return Report(_means(records), len(records), found, settings, notes, records, digest=digest)

    if len(sets) == 1:
        return summary(pooled)
    for pair, record in pooled:
        record["sets"] = list(pair.sets)
    return replace(summary(pooled), sets={name: summary(members) for name, members in sets.items()})


def _means(records: list[Record]) -> list[ScoreRow]:
    def mean_row(title: str, output: str, over: list[Record], metrics: Iterable[str]) -> ScoreRow:
        return ScoreRow(title, len(over), {name: fmean(record[output][name] for record in over) for name in metrics})

    rows = [mean_row(output, output, records, METRICS) for output in (SOFT, BINARY)]
    if named := [record for record in records if NAMES in record]:
        rows.append(mean_row(NAMES, NAMES, named, named[0][NAMES]))
        rows += [mean_row(f"{output}, named", output, named, WRONG_CLASS) for output in (SOFT, BINARY)]
    return rows
