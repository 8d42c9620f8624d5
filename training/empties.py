"""The test of empty photos: `python -m training.empties DATA... --frames FOLDER`."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from statistics import fmean
from typing import Annotated

import numpy as np
import typer

from camo_space import CamoSpaceError, Scene, pipeline
from camo_space.console import CALL_OPTIONS, DATA_OPTIONS, PIPELINE_OPTIONS, Values, read_pairs, with_options
from camo_space.data.documents import read_text
from camo_space.data.pairs import Pair
from camo_space.imaging.crops import empty_crop
from camo_space.imaging.photos import Photo, load_photo
from camo_space.progress import counted, progress_bar
from training import runs
from training.figures import FIGURE_OPTIONS, Figures, Row

LABELS_FILE = "labels.csv"


def with_empty_crop(pair: Pair) -> Iterator[tuple[Photo, bool]]:
    """The photo, then its largest object-free strip as a photo of its own; each with whether it holds an object."""
    yield pair.photo, bool(pair.mask.any())
    if crop := empty_crop(pair.mask):
        left, top, right, bottom = np.multiply(crop, pair.photo.size * 2).round().astype(int).tolist()
        yield load_photo(pair.photo.full().crop((left, top, right, bottom))), False


def read_frames(source: Path) -> dict[str, list[tuple[Path, bool]]]:
    """Each camera's labelled frames, with whether they hold an animal. A camera is a folder beside the table."""
    table = source / LABELS_FILE if source.is_dir() else source
    rows, cameras = csv.DictReader(io.StringIO(read_text(table), newline=""), restval=""), defaultdict(list)
    if not {"file", "animal"} <= set(rows.fieldnames or ()):
        raise CamoSpaceError(f"{table} lacks the column file or animal; expected both, split by commas.")
    for row in rows:
        file, animal = PurePosixPath(row["file"].strip().replace("\\", "/")), row["animal"].strip()
        if not animal:
            continue
        if animal not in ("0", "1"):
            raise CamoSpaceError(f"In line {rows.line_num} of {table}, animal is {animal!r:.40}; expected 0 or 1.")
        if file.is_absolute() or not (table.parent / file).is_file():
            raise CamoSpaceError(f"Line {rows.line_num} of {table} names {file}; expected a photo in that folder.")
        camera = "/".join([runs.short_name(table.parent), *file.parent.parts[:1]])
        cameras[camera].append((table.parent / file, animal == "1"))
    if not cameras:
        raise CamoSpaceError(f"{table} labels no frame.")
    return cameras


@with_options(
    figure_options=FIGURE_OPTIONS,
    pipeline_options=PIPELINE_OPTIONS,
    call_options=CALL_OPTIONS,
    data_options=DATA_OPTIONS,
)
def main(
    data: Annotated[list[str] | None, typer.Argument(help="Sets of pairs, whose crops stand in for empties.")] = None,
    *,
    frames: Annotated[
        Path | None, typer.Option(help=f"A folder of camera frames with a {LABELS_FILE}, or that table.")
    ] = None,
    cache: runs.Cache = None,
    figure_options: Values,
    pipeline_options: Values,
    call_options: Values,
    data_options: Values,
) -> None:
    """For each set and camera, the share of objects that is found, and of empties that is reported empty."""
    if not (data or frames):
        raise CamoSpaceError("No photos came; expected sets of pairs, --frames, or both.")
    given = {"frames": frames} | pipeline_options | call_options | data_options
    figures, store = Figures("empties", data or [], given, **figure_options), runs.feature_store(cache)
    find, cameras = pipeline(**pipeline_options), read_frames(frames.expanduser()) if frames else {}
    find.resolve(**call_options)
    sets = {
        source: figures.thinned(read_pairs([source], data_options, preferred_split="test")) for source in data or ()
    }

    def measured(name: str, kind: str, photos: Iterator[tuple[Photo, bool]]) -> Row:
        right = defaultdict(list)
        for photo, holds in photos:
            right[holds].append(find(Scene(photo, store), **call_options).found == holds)
        found, empty = (fmean(right[holds]) if right[holds] else None for holds in (True, False))
        counts = {"with an object": len(right[True]), "found": found, "empty": len(right[False])}
        return {"task": find.task, "preset": find.preset, "set": name, "kind": kind, **counts, "reported empty": empty}

    rows = []
    with progress_bar() as progress:
        for source, pairs in sets.items():
            name = runs.short_name(source)
            photos = (case for pair in counted(pairs, len(pairs), name, progress) for case in with_empty_crop(pair))
            rows.append(measured(name, "photos and crops", photos))
        for name, labelled in cameras.items():
            chosen = labelled[:: figures.every]
            photos = ((load_photo(path), holds) for path, holds in counted(chosen, len(chosen), name, progress))
            rows.append(measured(name, "frames", photos))
    figures.report(rows)


if __name__ == "__main__":
    runs.run(main)
