"""Pairs in a dataset on the Hub, or in a local copy's Parquet files. Only these import `datasets`."""

import glob
import itertools
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from camo_space.data.classes import is_noncam, noncam_note
from camo_space.data.listings import Listing, Picture, Request, Row, choose_parts, split_of
from camo_space.data.options import DataOptions
from camo_space.errors import CamoSpaceError
from camo_space.files import list_some
from camo_space.imaging.photos import read_file

PHOTO_COLUMNS = ("image", "img", "photo", "pixel_values")
MASK_COLUMNS = ("mask", "gt", "label", "annotation", "segmentation", "ground_truth")
NAME_COLUMNS = ("image_name", "file_name", "name")


def read_hub_dataset(source: str, options: DataOptions, preferred: str, token: str | bool | None) -> Listing:
    """`source` is owner/name[@revision]."""
    import datasets

    repo, _, revision = source.partition("@")
    try:
        splits = datasets.load_dataset(repo, options.subset, revision=revision or None, token=token)
    # The library has no common base for what a repo, the network or a bad file makes it raise.
    except Exception as error:
        raise CamoSpaceError(
            f"There is no folder {source}, and it cannot be loaded as a Hub dataset: {_one_line(error)}"
            " Check the name, and sign in with `hf auth login` if it is private."
        ) from error
    kept, notes = choose_parts(map(str, splits), options.split, preferred, source)
    listing = _listing(datasets.concatenate_datasets([splits[name] for name in sorted(kept)]), source, options, notes)
    return replace(listing, reads=(*listing.reads, "subset"))


def read_parquet(request: Request) -> Listing | None:
    root, options = request.root, request.options
    if not (files := [path for path in request.with_suffix(".parquet") if path.is_relative_to(root)]):
        return None
    import datasets

    by_split = defaultdict(list)
    for path in files:
        by_split[split_of(path.relative_to(root).as_posix()) or path.stem].append(glob.escape(str(path.absolute())))
    kept, notes = choose_parts(by_split, options.split, request.preferred, root)
    try:
        table = datasets.Dataset.from_parquet([file for split in sorted(kept) for file in by_split[split]])
    except Exception as error:
        raise CamoSpaceError(f"The Parquet files in {root} cannot be read: {_one_line(error)}") from error
    # A row without bytes names a path, which could lie anywhere on this machine.
    columns = _columns(table, str(root), options)
    if any(_part(table, name, "bytes").null_count > table.data.column(name).null_count for name in columns):
        raise CamoSpaceError(
            f"The Parquet files in {root} lack some pictures' bytes. Save them with the images embedded."
        )
    return _listing(table, str(root), options, notes)


def _one_line(error: Exception) -> str:
    return " ".join(str(error.__cause__ if type(error).__name__ == "DatasetGenerationError" else error).split())[:300]


def _part(table: Any, column: str, part: str) -> Any:
    """One half of an image column, without copying the other out of its file."""
    import pyarrow.compute

    return pyarrow.compute.struct_field(table.data.column(column), part)


def _column(table: Any, given: str | None, usual: tuple[str, ...], flag: str, source: str) -> str:
    import datasets

    pictures = [name for name, feature in table.features.items() if isinstance(feature, datasets.Image)]
    if chosen := next((name for name in ([given] if given else usual) if name in pictures), None):
        return chosen
    raise CamoSpaceError(
        f"{source} has no image column {given or usual[0]!r}; its image columns are: {', '.join(pictures) or 'none'}."
        f" Choose one with {flag}."
    )


def _columns(table: Any, source: str, options: DataOptions) -> tuple[str, str]:
    return (
        _column(table, options.image_column, PHOTO_COLUMNS, "--image-column", source),
        _column(table, options.mask_column, MASK_COLUMNS, "--mask-column", source),
    )


def _listing(table: Any, source: str, options: DataOptions, notes: list[str]) -> Listing:
    image, mask = _columns(table, source, options)
    named = next((table.data.column(name) for name in NAME_COLUMNS if name in table.column_names), None)
    files = (_part(table, image, "path") if named is None else named).to_pylist()
    names = [PurePosixPath(str(file or row).replace("\\", "/")).stem for row, file in enumerate(files)]
    if len(set(names)) < len(names):
        names = [f"{row}/{name}" for row, name in enumerate(names)]
    absent = table.data.column(mask).is_null().to_pylist()
    lone = list(itertools.compress(names, absent))
    if table.data.column(image).null_count:
        raise CamoSpaceError(f"Some rows of {source} have no photo in the column {image!r}. Remove them.")
    if lone and not options.unannotated_empty:
        raise CamoSpaceError(
            f"{source} has no mask for {list_some(lone)}. If they hold nothing, pass --unannotated-empty."
        )

    def picture(column: str, row: int) -> Picture:
        return Picture(f"the {column} of {names[row]}", partial(_cell, table, column, row))

    rows = [
        Row(name, picture(image, row), None if absent[row] else picture(mask, row))
        for row, name in enumerate(names)
        if not is_noncam(name)
    ]
    if len(rows) < len(names):
        notes = [*notes, noncam_note(len(rows), len(names) - len(rows))]
    return Listing(rows, notes, reads=("image_column", "mask_column"))


def _cell(table: Any, column: str, row: int) -> bytes:
    """Left undecoded, since `datasets` would turn a photo by its EXIF tag and leave its mask unturned."""
    cell = table.data.column(column)[row].as_py()
    return cell["bytes"] or read_file(cell["path"] or "")
