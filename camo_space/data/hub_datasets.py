"""Pairs in a dataset on the Hub, or in a local copy's Parquet files."""

import glob
from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from camo_space.data.classes import is_noncam, noncam_note
from camo_space.data.listings import Listing, choose_parts, split_of, table_features
from camo_space.data.options import DataOptions
from camo_space.errors import CamoSpaceError
from camo_space.files import list_some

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


def read_parquet(root: Path, files: list[Path], options: DataOptions, preferred: str) -> Listing:
    import datasets

    by_split = defaultdict(list)
    for path in files:
        by_split[split_of(path.relative_to(root).as_posix()) or path.stem].append(glob.escape(str(path.absolute())))
    kept, notes = choose_parts(by_split, options.split, preferred, root)
    try:
        table = datasets.Dataset.from_parquet([file for split in sorted(kept) for file in by_split[split]])
    except Exception as error:
        raise CamoSpaceError(f"The Parquet files in {root} cannot be read: {_one_line(error)}") from error
    listing = _listing(table, str(root), options, notes)
    # A row without bytes names a path, which could lie anywhere on this machine.
    if any(_part(listing.table, column, "bytes").null_count for column in ("image", "mask")):
        raise CamoSpaceError(
            f"The Parquet files in {root} lack some pictures' bytes. Save them with the images embedded."
        )
    return listing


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


def _listing(table: Any, source: str, options: DataOptions, notes: list[str]) -> Listing:
    import datasets

    image = _column(table, options.image_column, PHOTO_COLUMNS, "--image-column", source)
    mask = _column(table, options.mask_column, MASK_COLUMNS, "--mask-column", source)
    named = next((table.data.column(name) for name in NAME_COLUMNS if name in table.column_names), None)
    files = (_part(table, image, "path") if named is None else named).to_pylist()
    names = [PurePosixPath(str(file or row).replace("\\", "/")).stem for row, file in enumerate(files)]
    if len(set(names)) < len(names):
        names = [f"{row}/{name}" for row, name in enumerate(names)]
    lone = [name for name, absent in zip(names, table.data.column(mask).is_null().to_pylist(), strict=True) if absent]
    if table.data.column(image).null_count:
        raise CamoSpaceError(f"Some rows of {source} have no photo in the column {image!r}. Remove them.")
    if lone and not options.unannotated_empty:
        raise CamoSpaceError(
            f"{source} has no mask for {list_some(lone)}. If they hold nothing, pass --unannotated-empty."
        )

    features = table_features()
    pictures = table.select_columns([image, mask]).rename_columns({image: "image", mask: "mask"})
    pictures = pictures.cast_column("image", features["image"]).cast_column("mask", features["mask"])
    blank = [None] * len(names)
    columns = {"name": names, "drawing": blank, "label": blank, "forgiving": [False] * len(names)}
    rest = datasets.Dataset.from_dict(columns, features=datasets.Features({name: features[name] for name in columns}))
    table = datasets.concatenate_datasets([pictures, rest], axis=1).select_columns(list(features))
    kept = [row for row, name in enumerate(names) if not is_noncam(name)]
    if len(kept) < len(names):
        table, notes = table.select(kept), [*notes, noncam_note(len(kept), len(names) - len(kept))]
    return Listing(table, notes, reads=("image_column", "mask_column"))
