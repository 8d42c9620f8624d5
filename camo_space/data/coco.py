"""COCO JSON, as COCO itself, CVAT, Roboflow and Label Studio write it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote

import numpy as np
from pydantic import AfterValidator, BaseModel, FiniteFloat, TypeAdapter

from camo_space.data.annotations import Entry
from camo_space.data.documents import Id, read_json, validated
from camo_space.data.path_index import PathIndex
from camo_space.data.shapes import Drawing, Rle, Shape
from camo_space.errors import CamoSpaceError

INSTANCES = "instances_"
_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")
_DOWNLOADED = re.compile(r"instances_((?:train|val)\d{4})")
# Label Studio stores an upload under a random prefix, and serves a local file through a query.
_LABEL_STUDIO_PREFIX = re.compile(r".*\?d=|(?<![^/\\])[0-9a-f]{8}(-|__)")


def _paired(numbers: list[float]) -> list[float]:
    if len(numbers) % 2:
        raise ValueError("a polygon needs x and y for each point")
    return numbers


Ring = Annotated[list[FiniteFloat], AfterValidator(_paired)]


class CocoImage(BaseModel):
    id: Id
    file_name: str
    width: int | None = None
    height: int | None = None


class CocoAnnotation(BaseModel):
    image_id: Id
    category_id: Id
    segmentation: list[Ring] | Ring | Rle | None = None
    keypoints: Any = None


class CocoCategory(BaseModel):
    id: Id
    name: Id


class CocoFile(BaseModel):
    images: list[CocoImage]
    annotations: list[CocoAnnotation]
    categories: list[CocoCategory] | None = None
    info: Any = None


_COCO_FILE = TypeAdapter(CocoFile)


def without_extras(documents: list[Path], pictures: list[Path]) -> list[Path]:
    """A download has files for other tasks beside instances_*.json, and for splits whose photos were not fetched."""
    homes = {path.parent for path in documents if path.name.startswith(INSTANCES)}
    splits = {path: match[1] for path in documents if (match := _DOWNLOADED.fullmatch(path.stem))}
    fetched = {path.parent.name for path in pictures}.intersection(splits.values())
    return [
        path
        for path in documents
        if not (path.parent in homes and path.name.startswith(_OTHER_TASKS))
        and not (fetched and path in splits and splits[path] not in fetched)
    ]


def other_task(document: dict[str, Any]) -> str | None:
    """What a COCO file holds, if that is not outlines."""
    match document.get("annotations"):
        case None:
            return "a list of photos"
        case [{"caption": _}, *_]:
            return "captions"
        case [{"segments_info": _}, *_]:
            return "panoptic segments"
    return None


def coco_entries(path: Path, photos: PathIndex, document: dict[str, Any] | None = None) -> Iterator[Entry]:
    """Nothing is read or checked until the first entry is asked for."""
    file = validated(document or read_json(path), _COCO_FILE, path, "COCO JSON")
    names = {category.id: category.name for category in file.categories or ()}
    shapes: dict[str, list[Shape]] = {image.id: [] for image in file.images}
    if len(shapes) < len(file.images):
        raise CamoSpaceError(f"In {path} two images have one id; expected an id of its own for each. Export it again.")
    for annotation in file.annotations:
        if annotation.image_id not in shapes:
            raise CamoSpaceError(
                f"{path} annotates image {annotation.image_id}, which it does not list. Export it again."
            )
        shapes[annotation.image_id] += _shapes(annotation, names.get(annotation.category_id, annotation.category_id))
    # Label Studio shows the upright photo, but scales what is drawn to the stored width and height.
    label_studio = isinstance(file.info, dict) and file.info.get("contributor") == "Label Studio"
    for image in file.images:
        found = photos.find(image.file_name, path)
        if label_studio and not found:
            found = photos.find(_LABEL_STUDIO_PREFIX.sub("", unquote(image.file_name)), path)
        size = (image.width, image.height) if image.width and image.height else None
        yield Entry(image.file_name, found, Drawing(path, shapes[image.id], size, stretches=label_studio))


def _shapes(annotation: CocoAnnotation, label: str) -> list[Shape]:
    outline: Any = annotation.segmentation or []
    if isinstance(outline, Rle):
        return [Shape("rle", label, rle=outline)]
    rings = [outline] if outline and isinstance(outline[0], float) else outline
    polygons = [Shape("polygon", label, np.array(ring)) for ring in rings if ring]
    return polygons or [Shape("point" if annotation.keypoints else "box", label)]
