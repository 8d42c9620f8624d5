"""Tells which layout a source has, and lists its pairs with the reader for it."""

import os
import re
from pathlib import Path

from camo_space.data.annotations import read_annotations
from camo_space.data.hub_datasets import read_hub_dataset, read_parquet
from camo_space.data.layouts import read_mask_folders
from camo_space.data.listings import Listing
from camo_space.data.options import DataOptions
from camo_space.data.ovcamo import read_ovcamo
from camo_space.errors import CamoSpaceError
from camo_space.files import walk_files
from camo_space.imaging.photos import SUFFIXES

Source = str | os.PathLike[str]

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(@.+)?", re.ASCII)


def list_source(source: Source, options: DataOptions, preferred: str, token: str | bool | None) -> Listing:
    """Only a string can name a Hub dataset; a Path is always local."""
    path = Path(os.path.expanduser(source))  # noqa: PTH111
    if os.path.isdir(path):  # noqa: PTH112
        return _list_folder(path, options, preferred)
    if os.path.isfile(path):  # noqa: PTH113
        return _list_file(path, options, preferred)
    if isinstance(source, str) and _HUB_ID.fullmatch(source) and not path.parent.is_dir():
        return read_hub_dataset(source, options, preferred, token)
    raise CamoSpaceError(f"There is no folder {source}; expected photos with masks, or a Hub dataset as owner/name.")


def _pictures(files: list[Path]) -> list[Path]:
    return [file for file in files if file.suffix.lower() in SUFFIXES]


def _list_file(path: Path, options: DataOptions, preferred: str) -> Listing:
    if path.suffix.lower() == ".parquet":
        return read_parquet(path.parent, [path], options, preferred)
    if path.suffix.lower() == ".json":
        # COCO and CVAT keep annotations/ beside the photos' folders.
        home = path.absolute().parent
        photos = options.photos or (home.parent if home.name.lower() in ("annotations", "labels") else home)
        if listing := read_annotations(path.parent, [path], _pictures(list(walk_files(photos))), options, preferred):
            return listing
    raise CamoSpaceError(
        f"{path} is one file, and neither COCO nor LabelMe JSON. Give the folder that holds the photos and masks;"
        " unpack an archive first."
    )


def _list_folder(root: Path, options: DataOptions, preferred: str) -> Listing:
    files = list(walk_files(root))
    pictures = _pictures(list(walk_files(options.photos)) if options.photos else files)
    documents, tables = ([file for file in files if file.suffix.lower() == suffix] for suffix in (".json", ".parquet"))
    # Class names and --photos mean annotations, even where masks were exported too.
    annotated = options.photos or (documents and not all(name.isdecimal() for name in options.class_list))
    listing = (
        read_ovcamo(root, documents, pictures, options, preferred)
        or (None if annotated else read_mask_folders(root, pictures, options, preferred))
        or (None if tables else read_annotations(root, documents, pictures, options, preferred))
    )
    if listing:
        return listing
    if tables:
        return read_parquet(root, tables, options, preferred)
    raise CamoSpaceError(
        f"{root} holds {len(pictures)} pictures but no {'annotations' if annotated else 'pairs'}. Expected images/"
        " beside masks/ (or Imgs/ and GT/), a.jpg beside a_mask.png, COCO JSON or LabelMe JSON."
    )
