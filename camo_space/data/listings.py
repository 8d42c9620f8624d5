"""What the readers of all data layouts share: the table that they fill, and the choice of a split."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

from camo_space.errors import CamoSpaceError
from camo_space.files import list_some, name_key

if TYPE_CHECKING:
    import datasets

LAYOUT_OPTIONS = ("subset", "image_column", "mask_column", "photos")
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainset", "tr"), "train"),
    **dict.fromkeys(("test", "testing", "testset", "te"), "test"),
    **dict.fromkeys(("val", "valid", "validation", "vd"), "validation"),
}


@dataclass(frozen=True)
class Row:
    """A photo with a mask file, a drawing, or neither if it holds nothing."""

    name: str
    image: Path | bytes
    mask: Path | None = None
    drawing: str | None = None
    """An `annotations.Drawing` as JSON."""
    label: str | None = None
    forgiving: bool = False
    """Whether a mask of any shape is fitted to its photo, as OVCamo's authors do."""


@dataclass(frozen=True)
class Listing:
    table: "datasets.Dataset"
    """With `Row`'s fields as columns."""
    notes: list[str]
    vocabulary: tuple[str, ...] | None = None
    reads: tuple[str, ...] = ()
    """Which of `LAYOUT_OPTIONS` apply to this layout."""


def table_features() -> "datasets.Features":
    import datasets

    # Left undecoded, since datasets would turn a photo by its EXIF tag and leave its mask unturned.
    picture, text = datasets.Image(decode=False), datasets.Value("string")
    columns = {"name": text, "image": picture, "mask": picture, "drawing": text, "label": text}
    return datasets.Features({**columns, "forgiving": datasets.Value("bool")})


def table_of(rows: list[Row]) -> "datasets.Dataset":
    import datasets

    def cell(value: Any) -> Any:
        return str(value.absolute()) if isinstance(value, Path) else value

    features = table_features()
    columns = {column: [cell(getattr(row, column)) for row in rows] for column in features}
    try:
        return datasets.Dataset.from_dict(columns, features=features)
    except UnicodeEncodeError as error:
        raise CamoSpaceError(f"The name {error.object!a} is not valid Unicode. Rename the file.") from error


def words_of(text: str) -> list[str]:
    """TrainDataset/GT_Object2 gives train, dataset, gt, object."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)]


def split_of(part: str) -> str | None:
    return next((SPLIT_WORDS[word] for word in words_of(part) if word in SPLIT_WORDS), None)


def choose_parts(parts: Iterable[str], split: str | None, preferred: str, source: object) -> tuple[set[str], list[str]]:
    """The subfolders, files or Hub splits to read, and a note. Train and test are never mixed unasked."""
    parts = set(parts)
    offered = list_some(sorted(parts), 8)
    splits = {found for part in parts if (found := split_of(part))}
    if split == "all" or (split is None and len(splits) < 2):
        return parts, []
    if split is None:
        chosen = preferred if preferred in splits else "validation"
        note = f"Using the {chosen} split of {source}, which has {', '.join(sorted(splits))}. --split chooses."
        return {part for part in parts if split_of(part) == chosen}, [note]
    named = {part for part in parts if f"/{name_key(split)}/" in f"/{name_key(part)}/"}
    meant = SPLIT_WORDS.get(split.lower(), "")
    kept = named or {part for part in parts if (split_of(part) or split_of(PurePath(str(source)).name)) == meant}
    if not kept:
        raise CamoSpaceError(f"{source} has no split {split!r}; it holds {offered}. Change --split, or leave it out.")
    return kept, []
