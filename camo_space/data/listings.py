"""What the readers of all data layouts share: what they get and give, and the choice of a split and of classes."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePath

from camo_space.data.masks import Legend
from camo_space.data.options import DataOptions
from camo_space.data.shapes import Drawing
from camo_space.errors import CamoSpaceError
from camo_space.files import list_some, name_key, printable
from camo_space.imaging.photos import SUFFIXES, read_file

LAYOUT_OPTIONS = ("subset", "image_column", "mask_column", "photos")
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainset", "tr"), "train"),
    **dict.fromkeys(("test", "testing", "testset", "te"), "test"),
    **dict.fromkeys(("val", "valid", "validation", "vd"), "validation"),
}


@dataclass(frozen=True)
class Request:
    """A local source, and how it is to be read. No reader reaches a photo that is not among `files`."""

    root: Path
    files: list[Path]
    options: DataOptions
    preferred: str
    """The split to read where there are several and none is named."""

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [file for file in self.files if file.suffix.lower() in suffixes]

    @cached_property
    def pictures(self) -> list[Path]:
        return self.with_suffix(*SUFFIXES)

    @cached_property
    def photos(self) -> list[Path]:
        """The pictures that an annotation may mean."""
        folder = self.options.photos
        return [path for path in self.pictures if not folder or path.is_relative_to(folder)]

    @cached_property
    def below(self) -> dict[Path, list[Path]]:
        """Each folder's pictures, at any depth."""
        folders = defaultdict(list)
        for path in self.pictures:
            for folder in path.parents:
                folders[folder].append(path)
        return dict(folders)


@dataclass(frozen=True)
class Picture:
    """An image file, wherever it is kept."""

    name: str
    read: Callable[[], bytes]
    path: Path | None = None

    def is_link_to(self, other: "Picture") -> bool:
        return bool(self.path and other.path and self.path.samefile(other.path))

    @classmethod
    def at(cls, path: Path) -> "Picture":
        name = printable("/".join(path.parts[-2:]))
        return cls(name, partial(read_file, path.absolute(), name), path.absolute())


@dataclass(frozen=True)
class Row:
    name: str
    photo: Picture
    truth: Picture | Drawing | None
    """None if the photo holds nothing."""
    group: str = ""
    """Its set, where a folder holds several."""
    legend: Legend | None = None
    label: str | None = None
    forgiving: bool = False
    """Whether a mask of any shape is fitted to its photo, as OVCamo's authors do."""


@dataclass(frozen=True)
class Listing:
    rows: list[Row]
    notes: list[str]
    vocabulary: tuple[str, ...] | None = None
    reads: tuple[str, ...] = ()
    """Which of `LAYOUT_OPTIONS` apply to this layout."""


def words_of(text: str) -> list[str]:
    """TrainDataset/GT_Object2 gives train, dataset, gt, object."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)]


def split_of(part: str) -> str | None:
    return next((SPLIT_WORDS[word] for word in words_of(part) if word in SPLIT_WORDS), None)


def choose_parts(parts: Iterable[str], split: str | None, preferred: str, source: object) -> tuple[set[str], list[str]]:
    """The subfolders, files or Hub splits to read, and a note. Train and test are never mixed unasked."""
    parts, name = set(parts), PurePath(str(source)).name
    offered = list_some(sorted(parts), 8)
    splits = {found for part in parts if (found := split_of(part))}
    if split == "all" or (split is None and len(splits) < 2):
        return parts, []
    if split is None:
        chosen = preferred if preferred in splits else "validation"
        note = f"Using the {chosen} split of {name or '.'}, which has {', '.join(sorted(splits))}. --split chooses."
        return {part for part in parts if split_of(part) == chosen}, [note]
    named = {part for part in parts if f"/{name_key(split)}/" in f"/{name_key(part)}/"}
    meant = SPLIT_WORDS.get(split.lower(), "")
    kept = named or {part for part in parts if (split_of(part) or split_of(name)) == meant}
    if not kept:
        raise CamoSpaceError(f"{source} has no split {split!r}; it holds {offered}. Change --split, or leave it out.")
    return kept, []


def choose_classes(labels: Iterable[str], wanted: Sequence[str], notes: list[str]) -> set[str]:
    """The `name_key` of each class that counts as foreground."""
    present = {name_key(label.strip()): label for label in sorted(labels)}
    offered = list_some(list(present.values()), 20) or "none"
    if unknown := [name for name in wanted if name_key(name) not in present]:
        raise CamoSpaceError(f"No outline has the class {list_some(unknown)}. Choose --classes from: {offered}.")
    if not wanted and len(present) > 1:
        notes.append(f"Every class counts as foreground: {offered}. --classes chooses.")
    return {name_key(name) for name in wanted} or set(present)
