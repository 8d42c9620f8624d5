"""What the readers of outlines share: from each photo's shapes to its pair."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from camo_space.data.listings import Listing, Picture, Request, Row, choose_classes, choose_parts
from camo_space.data.shapes import AREA_KINDS, Drawing
from camo_space.errors import CamoSpaceError
from camo_space.files import list_some, name_key, printable


@dataclass(frozen=True, eq=False)
class Entry:
    """What one annotation file says of one photo."""

    file_name: str
    photos: list[Path]
    """The files that `file_name` may mean."""
    drawing: Drawing
    embedded: Picture | None = None
    known_empty: bool = False
    """Elsewhere a photo without shapes may be one that nobody has looked at yet."""


def list_entries(parts: Mapping[str, Iterable[Entry]], request: Request) -> Listing:
    """`parts` are what a split chooses among. One that is not chosen is read only if it must be."""
    kept, notes = choose_parts(parts, request.options.split, request.preferred, request.root)
    entries = list(dict.fromkeys(entry for part in sorted(kept) for entry in parts[part]))
    labels = {shape.label for entry in entries for shape in entry.drawing.shapes if not shape.erases}
    chosen = choose_classes(labels, request.options.class_list, notes)

    pairs: dict[Path, tuple[Picture, Drawing | None]] = {}
    bare = []
    for entry in entries:
        if not (entry.drawing.shapes or entry.known_empty or request.options.unannotated_empty):
            bare.append(entry.file_name)
            continue
        path, photo = _photo(entry)
        if path in pairs:
            raise CamoSpaceError(
                f"{path} is annotated twice, the second time in {entry.drawing.source}. Keep one, or name one file."
            )
        pairs[path] = photo, _outlines(entry, chosen)

    homes = {path.parent for path in pairs}
    unlisted = {path for path in request.photos if path.parent in homes}
    for listed in (entries, *(parts[part] for part in parts.keys() - kept)):
        if unlisted:
            unlisted.difference_update(path for entry in listed for path in entry.photos[:1])
    if request.options.unannotated_empty:
        pairs |= {path: (Picture.at(path), None) for path in sorted(unlisted)}
    elif bare := bare + [path.name for path in sorted(unlisted)]:
        notes.append(
            f"Left out, having no annotation: {list_some(bare)}. If they hold nothing, pass --unannotated-empty."
        )
    rows = [Row(printable(name), *pair) for name, pair in zip(_names(list(pairs)), pairs.values(), strict=True)]
    return Listing(rows, notes, reads=("photos",))


def _photo(entry: Entry) -> tuple[Path, Picture]:
    if len(entry.photos) == 1:
        return entry.photos[0], Picture.at(entry.photos[0])
    if entry.embedded:
        return entry.drawing.source, entry.embedded
    problem = f"may be {entry.photos[0]} or {entry.photos[1]}" if entry.photos else "is not there"
    raise CamoSpaceError(
        f"{entry.drawing.source} names {entry.file_name}, which {problem}. Give its folder with --photos."
    )


def _outlines(entry: Entry, chosen: set[str]) -> Drawing:
    shapes = [shape for shape in entry.drawing.shapes if shape.erases or name_key(shape.label.strip()) in chosen]
    # Landmarks and rulers beside an outline do no harm, but a box stands for an object that would be missed.
    flat = {shape.kind for shape in shapes if shape.kind not in AREA_KINDS}
    shapes = [shape for shape in shapes if shape.kind in AREA_KINDS]
    if "box" in flat or (flat and not shapes):
        raise CamoSpaceError(
            f"{entry.drawing.source} marks {entry.file_name} with a {min(flat)} but no outline; expected polygons or"
            " masks. Export segmentations, or leave that class out with --classes."
        )
    return replace(entry.drawing, shapes=shapes)


def _names(photos: list[Path]) -> list[str]:
    """The stems. Where cameras repeat them, the paths below the folder that holds them all."""
    if len({name_key(path.stem) for path in photos}) == len(photos):
        return [path.stem for path in photos]
    top = os.path.commonpath([path.absolute().parent for path in photos])
    paths = [path.absolute().relative_to(top) for path in photos]
    names = [path.with_suffix("").as_posix() for path in paths]
    return names if len(set(names)) == len(names) else [path.as_posix() for path in paths]
