"""Scores a pipeline, or another method's saved maps, on a set of pairs."""

import re
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from camo_space.concurrency import batches, map_ahead
from camo_space.data.classes import class_key
from camo_space.data.layouts import match_names, names_within
from camo_space.data.pairs import Pair, PairSet
from camo_space.errors import CamoSpaceError
from camo_space.evaluation.metrics import METRICS, WRONG_CLASS, score_map
from camo_space.evaluation.reports import BINARY, NAMES, SOFT, Report, ScoreRow
from camo_space.files import list_some, walk_files
from camo_space.imaging.outlines import resize_map
from camo_space.imaging.photos import SUFFIXES, load_photo
from camo_space.imaging.scenes import FeatureStore, Scene
from camo_space.progress import Progress

if TYPE_CHECKING:
    from camo_space.pipelines import Pipeline

Record = dict[str, Any]

# OVCamo's scorer reads the predicted class from the file's name: [moth]123.png.
_PREDICTED_CLASS = re.compile(r"(?<![^/])\[([^/\]]+)\]")


def evaluate(
    find: "Pipeline",
    pairs: PairSet,
    *,
    store: FeatureStore | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Report:
    """Run the pipeline `find` on every pair. Reading and scoring overlap with the model."""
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
    return _report(map_ahead(score, run(), 1), len(pairs), settings, notes, progress)


def evaluate_predictions(folder: str | Path, pairs: PairSet, *, progress: Progress | None = None) -> Report:
    """Score grey maps named as the photos are. The binary mask is the map cut at its middle grey."""
    folder = Path(folder)
    files = names_within(folder, [path for path in walk_files(folder) if path.suffix.lower() in SUFFIXES])
    if len(set(pairs.names)) < len(pairs):
        raise CamoSpaceError("Some photos share a name, so predictions cannot be told apart. Score one set at a time.")
    unclassed = [(_PREDICTED_CLASS.sub("", name), path) for name, path in files]
    photos = [(name, Path(name)) for name in pairs.names]
    matched = match_names(photos, files)
    # A photo's own name may start with brackets, so they mean a class only where nothing matches with them.
    classed = match_names([photo for photo in photos if photo[0] not in matched], unclassed)
    matched |= classed
    if missing := [name for name in pairs.names if name not in matched]:
        raise CamoSpaceError(
            f"{folder} has no prediction for {len(missing)} of {len(pairs)} photos: {list_some(missing)}."
            " Expected a grey picture named as each photo is; leaving photos out would flatter the score."
        )
    resized = []

    def score(pair: Pair) -> Record:
        path = matched[pair.name]
        levels = np.asarray(load_photo(path, name=str(path)).full().convert("L"))
        if levels.max() == 1:
            levels = levels * np.uint8(255)
        if levels.shape != pair.mask.shape:
            resized.append(path.name)
            levels = resize_map(levels, pair.mask.shape[::-1]).round().astype(np.uint8)
        ranking = _PREDICTED_CLASS.findall(path.name) if classed else None
        return _score_pair(pair, levels, levels > 127, ranking, ranks=(1,))

    report = _report(map_ahead(score, pairs, 2), len(pairs), {"predictions": str(folder)}, list(pairs.notes), progress)
    if resized:
        report.notes.append(f"Predictions resized to their photos: {list_some(sorted(resized))}.")
    return report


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
    scored: Iterable[Record], total: int, settings: dict[str, Any], notes: list[str], progress: Progress | None
) -> Report:
    if not total:
        raise CamoSpaceError("There are no pairs to score.")
    records = []
    for record in scored:
        records.append(record)
        if progress:
            progress("Scoring", len(records), total)

    def mean_row(title: str, output: str, over: list[Record], metrics: Iterable[str]) -> ScoreRow:
        return ScoreRow(title, len(over), {name: fmean(record[output][name] for record in over) for name in metrics})

    rows = [mean_row(output, output, records, METRICS) for output in (SOFT, BINARY)]
    if named := [record for record in records if NAMES in record]:
        rows.append(mean_row(NAMES, NAMES, named, named[0][NAMES]))
        rows += [mean_row(f"{output}, named", output, named, WRONG_CLASS) for output in (SOFT, BINARY)]
    return Report(rows, total, sum(record["found"] for record in records), settings, notes, records)
