"""Ultralytics YOLO segmentation: a text file for each photo, and a YAML file for the classes and splits."""

import functools
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from pydantic import BaseModel, TypeAdapter

from camo_space.data.annotations import Entry, list_entries
from camo_space.data.documents import read_lines, read_text, validated
from camo_space.data.layouts import match_names
from camo_space.data.listings import Listing, Request
from camo_space.data.path_index import PathIndex, parts_of
from camo_space.data.shapes import Drawing, Shape
from camo_space.errors import CamoSpaceError
from camo_space.files import list_some

YAML_SUFFIXES = (".yaml", ".yml")
SPLITS = ("train", "val", "valid", "validation", "test")
CLASS_LISTS = ("classes.txt", "obj.names")
# A class, a box, and perhaps a confidence.
BOX_FIELDS = (5, 6)


class YoloConfig(BaseModel):
    names: list[str] | dict[int, str] = []
    path: str = ""
    kpt_shape: Any = None
    splits: dict[str, str | list[str]] = {}
    """Folders of photos, or text files that list photos."""


def read_yolo(request: Request) -> Listing | None:
    """None where no photo has a label file."""
    class_lists = [path for path in request.files if path.name in CLASS_LISTS]
    configs = request.with_suffix(*YAML_SUFFIXES)
    # Without either, a text beside a photo is more likely its caption.
    if not (labels := _label_files(request, beside=bool(configs or class_lists))):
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

    given = {split: _photos_in(places, config, path, request) for split, places in config.splits.items()}
    splits = {split: photos for split, photos in given.items() if photos} or _by_folder(labels, request.root)
    listing = list_entries({name: map(entry, photos) for name, photos in splits.items()}, request)
    if any(given.values()) and (absent := [split for split in given if not given[split]]):
        listing.notes.append(f"{path.name} names a split that is not there: {', '.join(absent)}.")
    if strays := sorted(labels.keys() - set().union(*splits.values())):
        listing.notes.append(f"Left out, being in no split of {path.name}: {list_some([p.name for p in strays])}.")
    return listing


def _label_files(request: Request, beside: bool) -> dict[Path, Path]:
    """By photo. Ultralytics puts labels/ in place of the last images/ in the photo's path."""
    texts = {parts_of(path.absolute()): path for path in request.with_suffix(".txt")}
    labels = {}
    for photo in request.photos:
        parts = parts_of(photo.absolute().with_suffix(".txt"))
        last = max((place for place, part in enumerate(parts) if part == "images"), default=len(parts))
        if label := texts.get((*parts[:last], "labels", *parts[last + 1 :])) or (beside and texts.get(parts)):
            labels[photo] = label
    if labels or not request.options.photos:
        return labels
    # CVAT exports the labels alone unless it is told otherwise.
    photos = {str(photo.with_suffix("")): photo for photo in request.photos}
    exported = [(str(path.with_suffix("")), path) for parts, path in texts.items() if "labels" in parts]
    return {photos[name]: label for name, label in match_names(list(photos.items()), exported).items()}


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
    # An exported model comes with a YAML file of names too.
    found = {path: config for path, config in found.items() if config.splits} or found
    if len(found) > 1:
        raise CamoSpaceError(f"{root} holds {list_some(list(map(str, found)))}. Name the file that you mean.")
    return next(iter(found.items()), (root, YoloConfig()))


def _photos_in(places: str | list[str], config: YoloConfig, source: Path, request: Request) -> list[Path]:
    """Paths are matched by their ends: Roboflow's start one folder too high, and many are another machine's."""
    known = PathIndex([*request.below, *request.with_suffix(".txt")])
    photos: list[Path] = []
    for given in [places] if isinstance(places, str) else places:
        match known.find(written := f"{config.path}/{given}", source):
            case [place] if place not in request.below:
                photos += _listed_photos(place, PathIndex(request.photos))
            # The very end of an absent valid/images would match train/images.
            case [place] if place.parent == source.parent or parts_of(place)[-2:] == parts_of(written)[-2:]:
                photos += request.below[place]
    return photos


def _listed_photos(file: Path, photos: PathIndex) -> list[Path]:
    listed = {line: photos.find(line, file) for line in read_lines(file)}
    if missing := [line for line, matches in listed.items() if len(matches) != 1]:
        raise CamoSpaceError(f"{file} lists {list_some(missing)}, which cannot be found. Correct the list.")
    return [photo for (photo,) in listed.values()]


def _by_folder(labels: dict[Path, Path], root: Path) -> dict[str, list[Path]]:
    folders = defaultdict(list)
    for photo, label in labels.items():
        folders[Path(os.path.relpath(label.parent, root)).as_posix()].append(photo)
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
