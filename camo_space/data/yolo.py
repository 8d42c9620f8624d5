"""Ultralytics YOLO segmentation: a text file for each photo, and a YAML file for the classes and splits."""

import functools
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from pydantic import BaseModel, TypeAdapter

from camo_space.data.annotations import Entry, list_entries
from camo_space.data.documents import read_lines, read_text, validated
from camo_space.data.listings import Listing, Request, split_of
from camo_space.data.path_index import PathIndex, parts_of
from camo_space.data.shapes import Drawing, Shape
from camo_space.errors import CamoSpaceError
from camo_space.files import list_some

SPLITS = ("train", "val", "valid", "validation", "test")
CLASS_LISTS = ("classes.txt", "obj.names")
# A class, a box, and perhaps a confidence.
BOX_FIELDS = (5, 6)


class YoloConfig(BaseModel):
    names: list[str] | dict[int, str] = []
    kpt_shape: Any = None
    splits: dict[str, str | list[str]] = {}
    """Folders of photos, or text files that list photos."""


def read_yolo(request: Request) -> Listing | None:
    """None where no photo has a label file."""
    texts = {parts_of(path): path for path in request.with_suffix(".txt")}
    class_lists = [path for path in request.files if path.name in CLASS_LISTS]
    configs = request.with_suffix(".yaml", ".yml")
    # A text beside a photo is as often its caption.
    beside = bool(configs or class_lists)
    labels = {photo: _label_file(photo, texts, beside) for photo in request.photos}
    if not any(labels.values()):
        return None
    path, config = _choose_config(configs, request.root)
    if config.kpt_shape:
        raise CamoSpaceError(f"{path} describes poses, which have no outlines. Export YOLO segmentation.")
    listed = config.names or (read_lines(class_lists[0]) if class_lists else [])
    names = listed if isinstance(listed, dict) else dict(enumerate(listed))

    @functools.cache
    def entry(photo: Path) -> Entry:
        label = labels.get(photo)
        shapes = [_shape(line, names, label) for line in read_lines(label) if line[0] != "#"] if label else []
        drawing = Drawing(label or photo, shapes, (1, 1), stretches=True)
        return Entry(photo.name, [photo], drawing, known_empty=bool(label))

    splits = _splits(config, path, request) or _folders([photo for photo in labels if labels[photo]], request.root)
    return list_entries({name: map(entry, photos) for name, photos in splits.items()}, request)


def _label_file(photo: Path, texts: dict[tuple[str, ...], Path], beside: bool) -> Path | None:
    """Ultralytics puts labels/ in place of the last images/ in the photo's path."""
    parts = parts_of(photo.with_suffix(".txt"))
    last = max((place for place, part in enumerate(parts) if part == "images"), default=len(parts))
    return texts.get((*parts[:last], "labels", *parts[last + 1 :])) or (texts.get(parts) if beside else None)


def _choose_config(paths: list[Path], root: Path) -> tuple[Path, YoloConfig]:
    found = {}
    for path in paths:
        try:
            # Every value stays text, so that a class may be called "no" or "007".
            document = yaml.load(read_text(path), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            raise CamoSpaceError(f"{path} is not valid YAML: {' '.join(str(error).split())}. Correct it.") from error
        if isinstance(document, dict) and ("names" in document or {"nc", "train"} <= document.keys()):
            document["splits"] = {split: document[split] for split in SPLITS if document.get(split)}
            found[path] = validated(document, TypeAdapter(YoloConfig), path, "YOLO YAML")
    if len(found) > 1:
        raise CamoSpaceError(f"{root} holds {list_some(list(map(str, found)))}. Name the file that you mean.")
    return next(iter(found.items()), (root, YoloConfig()))


def _splits(config: YoloConfig, source: Path, request: Request) -> dict[str, list[Path]]:
    """Roboflow's paths start one folder too high, and it names splits that it did not export."""
    folders, photos = request.below, PathIndex(request.photos)
    places = PathIndex([*folders, *request.with_suffix(".txt")])

    def photos_at(written: str) -> list[Path]:
        found = places.find(written, source)
        # The end of an absent valid/images matches train/images.
        if len(found) != 1 or _split_at(written) not in (None, _split_at(found[0].absolute())):
            return []
        if found[0] in folders:
            return folders[found[0]]
        listed = {line: photos.find(line, found[0]) for line in read_lines(found[0])}
        if missing := [line for line, matches in listed.items() if len(matches) != 1]:
            raise CamoSpaceError(f"{found[0]} lists {list_some(missing)}, which cannot be found. Correct the list.")
        return [photo for (photo,) in listed.values()]

    splits = {
        split: [photo for place in ([given] if isinstance(given, str) else given) for photo in photos_at(place)]
        for split, given in config.splits.items()
    }
    return {split: found for split, found in splits.items() if found}


def _split_at(path: str | Path) -> str | None:
    return split_of("/".join(parts_of(path)[:-3:-1]))


def _folders(photos: list[Path], root: Path) -> dict[str, list[Path]]:
    folders = defaultdict(list)
    for photo in photos:
        folders[(photo.relative_to(root) if photo.is_relative_to(root) else photo).parent.as_posix()].append(photo)
    return folders


def _shape(line: str, names: dict[int, str], path: Path) -> Shape:
    try:
        numbers = np.array(line.split(), float)
    except ValueError:
        numbers = np.empty(0)
    if len(numbers) < 5 or not numbers[0].is_integer() or (len(numbers) % 2 == 0 and len(numbers) not in BOX_FIELDS):
        raise CamoSpaceError(
            f"{path} has the line {line[:60]!r}; expected a class's number, then x and y in 0..1 for each point,"
            " split by spaces. Export YOLO segmentation again."
        )
    index = int(numbers[0])
    if names and index not in names:
        raise CamoSpaceError(
            f"{path} uses class {index}, which has no name. Take the labels and names from one export."
        )
    return Shape("box" if len(numbers) in BOX_FIELDS else "polygon", names.get(index, str(index)), numbers[1:])
