"""LabelMe's JSON: a file for each photo."""

import base64
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, FiniteFloat, TypeAdapter

from camo_space.data.annotations import Entry
from camo_space.data.documents import Id, read_json, validated
from camo_space.data.listings import Picture
from camo_space.data.path_index import PathIndex
from camo_space.data.shapes import Drawing, Shape
from camo_space.errors import CamoSpaceError

# LabelMe's own labels: the first is painted over earlier shapes, and the second marks nothing.
BACKGROUND, IGNORE = "_background_", "__ignore__"


class LabelMeShape(BaseModel):
    label: Id
    points: list[tuple[FiniteFloat, FiniteFloat]]
    shape_type: str | None = None
    mask: str | None = None


class LabelMeFile(BaseModel):
    shapes: list[LabelMeShape]
    imagePath: str | None = None
    imageData: str | None = None
    imageWidth: int | None = None
    imageHeight: int | None = None


_LABELME_FILE = TypeAdapter(LabelMeFile)


def labelme_entry(path: Path, photos: PathIndex, document: dict[str, Any]) -> Entry:
    file = validated(document, _LABELME_FILE, path, "LabelMe JSON")
    shapes = [
        Shape(s.shape_type or "polygon", s.label, np.array(s.points), png=s.mask, erases=s.label == BACKGROUND)
        for s in file.shapes
        if s.label != IGNORE
    ]
    size = (file.imageWidth, file.imageHeight) if file.imageWidth and file.imageHeight else None
    written = file.imagePath or path.name
    # People rename a photo together with its LabelMe file, which leaves the old name inside.
    beside = photos.twins(path)
    found = beside if len(beside) == 1 else photos.find(written, path)
    embedded = Picture(f"the photo in {path.name}", partial(_embedded, path)) if file.imageData else None
    return Entry(written, found, Drawing(path, shapes, size), embedded)


def _embedded(path: Path) -> bytes:
    """Read again when needed: LabelMe embeds every photo by default, and a set of them would fill the memory."""
    try:
        return base64.b64decode(read_json(path)["imageData"])
    except ValueError as error:
        raise CamoSpaceError(f"The photo in {path} is damaged. Put the photo beside that file.") from error
