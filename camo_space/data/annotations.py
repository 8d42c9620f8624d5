"""Outlines as annotation tools export them: COCO JSON and LabelMe JSON."""

import base64
import json
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, FiniteFloat, ValidationError

from camo_space.data.listings import Listing, Row, choose_parts, table_of
from camo_space.data.options import DataOptions
from camo_space.data.shapes import AREA_KINDS, Drawing, Rle, Shape
from camo_space.errors import CamoSpaceError
from camo_space.files import list_some, name_key
from camo_space.imaging.photos import SUFFIXES, read_file

# LabelMe's own labels: the first is painted over earlier shapes, and the second marks nothing.
BACKGROUND, IGNORE = "_background_", "__ignore__"


def _as_text(value: Any) -> Any:
    return str(value).removesuffix(".0") if isinstance(value, int | float) else value


Id = Annotated[str, BeforeValidator(_as_text)]
"""Tools write 1, 1.0 or "1"."""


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


class CocoCategory(BaseModel):
    id: Id
    name: str


class CocoFile(BaseModel):
    images: list[CocoImage]
    annotations: list[CocoAnnotation]
    categories: list[CocoCategory] = []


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


@dataclass(frozen=True)
class Entry:
    """What one annotation file says of one photo."""

    source: Path
    file_name: str
    size: tuple[int | None, int | None]
    shapes: list[tuple[str, Shape]]
    """Each with its class."""
    labelme: bool = False
    embedded: str | None = None


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_file(path))
    except (ValueError, RecursionError) as error:
        raise CamoSpaceError(f"{path} is not valid JSON: {error}. Export it again.") from error


def invalid_file(path: Path, kind: str, error: ValidationError) -> CamoSpaceError:
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"][:3])) or "the top"
    return CamoSpaceError(f"{path} is not valid {kind}: at {place}: {first['msg']}. Export it again.")


def read_annotations(
    root: Path, documents: list[Path], pictures: list[Path], options: DataOptions, preferred: str
) -> Listing | None:
    """None where no document is COCO or LabelMe JSON. Photos are only ever taken from `pictures`."""
    by_part = defaultdict(list)
    for path in documents:
        for part, entry in _entries(path):
            by_part[part.relative_to(root).as_posix()].append(entry)
    if not by_part:
        return None
    kept, notes = choose_parts(by_part, options.split, preferred, root)
    by_name = defaultdict(list)
    for path in pictures:
        by_name[name_key(path.name)].append(path)
    entries = [entry for part in sorted(kept) for entry in by_part[part]]
    chosen = _choose_classes(entries, options.class_list, notes)

    rows: dict[Path, Row] = {}
    bare = []
    for entry in entries:
        if not entry.shapes and not options.unannotated_empty:
            bare.append(entry.file_name)
            continue
        photo = _find_photo(entry, by_name)
        key = photo if isinstance(photo, Path) else entry.source
        if key in rows:
            raise CamoSpaceError(
                f"{key} is annotated twice, the second time in {entry.source}. Keep one, or name one file."
            )
        rows[key] = Row(key.stem, photo, drawing=_drawing(entry, chosen).model_dump_json())
    listed = {name_key(PurePosixPath(name_key(entry.file_name)).name) for part in by_part.values() for entry in part}
    homes = {path.parent for path in rows}
    unlisted = [
        path for path in pictures if path.parent in homes and path not in rows and name_key(path.name) not in listed
    ]
    if options.unannotated_empty:
        rows |= {path: Row(path.stem, path) for path in unlisted}
    elif bare := bare + [path.name for path in unlisted]:
        notes.append(
            f"Left out, having no annotation: {list_some(bare)}. If they hold nothing, pass --unannotated-empty."
        )
    if len({row.name for row in rows.values()}) < len(rows):
        rows = {path: replace(row, name=f"{path.parent.name}/{path.name}") for path, row in rows.items()}
    return Listing(table_of(list(rows.values())), notes, reads=("photos",))


def _entries(path: Path) -> Iterator[tuple[Path, Entry]]:
    """With the part that a split can choose: a COCO file, or a LabelMe file's folder."""
    document = read_json(path)
    keys = document.keys() if isinstance(document, dict) else set()
    try:
        if "shapes" in keys:
            yield path.parent, _labelme_entry(path, LabelMeFile.model_validate(document))
        elif {"images", "annotations"} <= keys:
            yield from (
                (path.with_suffix(""), entry) for entry in _coco_entries(path, CocoFile.model_validate(document))
            )
    except ValidationError as error:
        raise invalid_file(path, "LabelMe JSON" if "shapes" in keys else "COCO JSON", error) from error


def _labelme_entry(path: Path, file: LabelMeFile) -> Entry:
    shapes = [
        (shape.label, Shape(kind=shape.shape_type or "polygon", points=shape.points, png=shape.mask))
        for shape in file.shapes
        if shape.label != IGNORE
    ]
    return Entry(path, file.imagePath or path.name, (file.imageWidth, file.imageHeight), shapes, True, file.imageData)


def _coco_entries(path: Path, file: CocoFile) -> Iterator[Entry]:
    names = {category.id: category.name for category in file.categories}
    shapes: dict[str, list[tuple[str, Shape]]] = {image.id: [] for image in file.images}
    if len(shapes) < len(file.images):
        raise CamoSpaceError(f"In {path} two images have one id; expected an id of its own for each. Export it again.")
    for annotation in file.annotations:
        if annotation.image_id not in shapes:
            raise CamoSpaceError(
                f"{path} annotates image {annotation.image_id}, which it does not list. Export it again."
            )
        label = names.get(annotation.category_id, annotation.category_id)
        shapes[annotation.image_id] += [(label, shape) for shape in _coco_shapes(annotation.segmentation)]
    for image in file.images:
        yield Entry(path, image.file_name, (image.width, image.height), shapes[image.id])


def _coco_shapes(segmentation: Any) -> list[Shape]:
    if isinstance(segmentation, Rle):
        return [Shape(kind="rle", rle=segmentation)]
    rings = [segmentation] if segmentation and isinstance(segmentation[0], float) else segmentation or []
    polygons = [Shape(kind="polygon", points=list(zip(ring[::2], ring[1::2], strict=True))) for ring in rings if ring]
    return polygons or [Shape(kind="box")]


def _choose_classes(entries: list[Entry], wanted: list[str], notes: list[str]) -> set[str]:
    present = {name_key(label.strip()): label for entry in entries for label, _ in entry.shapes if label != BACKGROUND}
    offered = list_some(sorted(present.values()), 20)
    if unknown := [name for name in wanted if name_key(name) not in present]:
        raise CamoSpaceError(f"No outline has the class {list_some(unknown)}. Choose --classes from: {offered}.")
    if not wanted and len(present) > 1:
        notes.append(f"Every class counts as foreground: {offered}. --classes chooses.")
    return {name_key(name) for name in wanted} or set(present)


def _drawing(entry: Entry, chosen: set[str]) -> Drawing:
    shapes = [
        shape.model_copy(update={"erases": label == BACKGROUND})
        for label, shape in entry.shapes
        if label == BACKGROUND or name_key(label.strip()) in chosen
    ]
    # Landmarks and rulers beside an outline do no harm, but a box stands for an object that would be missed.
    flat = {shape.kind for shape in shapes if shape.kind not in AREA_KINDS}
    shapes = [shape for shape in shapes if shape.kind in AREA_KINDS]
    if "box" in flat or (flat and not shapes):
        raise CamoSpaceError(
            f"{entry.source} marks {entry.file_name} with a {min(flat)} but no outline; expected polygons or masks."
            " Export segmentations, or leave that class out with --classes."
        )
    width, height = entry.size
    return Drawing(source=entry.source.name, size=(width, height) if width and height else None, shapes=shapes)


def _find_photo(entry: Entry, by_name: dict[str, list[Path]]) -> Path | bytes:
    """The path in an annotation is often another machine's, so only its end is matched."""
    written = PurePosixPath(name_key(entry.file_name))
    twins = [name_key(entry.source.stem) + suffix for suffix in sorted(SUFFIXES)]

    def closeness(path: Path) -> tuple[int, ...]:
        ends = sum(map(str.__eq__, name_key(path).split("/")[::-1], written.parts[::-1]))
        # instances_val2017.json goes with val2017/.
        alike = name_key(path.parent.name) in name_key(entry.source.stem)
        shared = len(os.path.commonpath([path.absolute(), entry.source.absolute()]))
        return ends, path.parent == entry.source.parent, alike, shared

    # People rename a photo together with its LabelMe file, which leaves the old name inside.
    beside = [path for name in twins for path in by_name.get(name, ()) if path.parent == entry.source.parent]
    named = by_name.get(written.name, [])
    if entry.labelme and len(beside) == 1:
        return beside[0]
    candidates = sorted(named, key=closeness, reverse=True)
    if len(candidates) > 1 and closeness(candidates[0]) == closeness(candidates[1]):
        raise CamoSpaceError(
            f"{entry.source} names {entry.file_name}, which may be {candidates[0]} or {candidates[1]}."
            " Give the right folder with --photos."
        )
    if candidates:
        return candidates[0]
    with suppress(ValueError):
        if entry.embedded:
            return base64.b64decode(entry.embedded)
    raise CamoSpaceError(f"{entry.source} names {entry.file_name}, which is not there. Give its folder with --photos.")
