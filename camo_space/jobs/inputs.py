"""The photos of a job, each with the name that its row and its pictures get."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from camo_space.errors import CamoSpaceError
from camo_space.files import list_some, name_key, printable, walk_files
from camo_space.imaging.photos import SUFFIXES
from camo_space.jobs.records import PICTURE_FOLDERS, STATE

# Most file systems stop at 255 bytes, and a picture's name adds a suffix and perhaps a hash.
LONGEST_NAME = 235
# What a spreadsheet would split a cell at, and bytes that are no text.
_AWKWARD = re.compile(r"[;\x00-\x1f\ud800-\udfff]")


@dataclass(frozen=True)
class Item:
    path: Path
    file: str
    """The path below the folder that holds all inputs."""
    stem: str
    """What its pictures are called. It keeps the photo's suffix, so a.jpg and a.png do not collide."""

    @property
    def root(self) -> Path:
        """The folder that holds all inputs."""
        return self.path.parents[self.file.count("/")]


def absolute(path: str | os.PathLike[str]) -> Path:
    """Without following links, so that rows show the names that the user sees."""
    return Path(os.path.normpath(Path(path).absolute()))


def list_photos(inputs: Sequence[Path], out: Path) -> tuple[list[Item], list[str]]:
    """The photos in a fixed order, and notes for the user. `inputs` are absolute."""
    own = [out.resolve() / folder for folder in (*PICTURE_FOLDERS, STATE)]

    def is_own(path: Path) -> bool:
        return any(map(path.resolve().is_relative_to, own))

    def is_output(folder: Path) -> bool:
        return folder.name in PICTURE_FOLDERS and (folder.parent / STATE).is_dir()

    paths: set[Path] = set()
    others: Counter[str] = Counter()
    for source in inputs:
        if not source.exists():
            raise CamoSpaceError(f"There is no file or folder {source}. Check the path.")
        if is_own(source):
            raise CamoSpaceError(f"The input {source} lies where the results go. Choose another --out.")
        if not source.is_dir():
            paths.add(source)
            continue
        for path in walk_files(source, is_output):
            if path.suffix.lower() not in SUFFIXES:
                others[path.suffix.lower() or "(no suffix)"] += not (path.parent / STATE).is_dir()
            elif not (os.path.exists(path) and is_own(path)):  # noqa: PTH110
                paths.add(path)
    counts = [f"{count} {suffix}" for suffix, count in others.most_common() if count]
    notes = [f"Passed over files that are not photos: {list_some(counts)}."] if counts else []
    if not paths:
        where = list_some([str(source) for source in inputs])
        raise CamoSpaceError(" ".join([f"There are no photos in {where}; expected JPEG, PNG, HEIC or such.", *notes]))
    try:
        root = Path(os.path.commonpath([source if source.is_dir() else source.parent for source in inputs]))
    except ValueError as error:
        raise CamoSpaceError("The inputs lie on different drives. Give each drive a job of its own.") from error
    names = {path: path.relative_to(root).as_posix() for path in sorted(paths)}
    uses = Counter(map(name_key, names.values()))
    return [Item(path, printable(name), _stem(name, uses[name_key(name)] > 1)) for path, name in names.items()], notes


def _stem(name: str, has_twin: bool) -> str:
    """A twin differs only in case, which many disks ignore."""
    folder, slash, last = _AWKWARD.sub("_", name).rpartition("/")
    stem = folder + slash + last.encode()[:LONGEST_NAME].decode(errors="ignore")
    return stem if stem == name and not has_twin else f"{stem}-{hashlib.sha256(os.fsencode(name)).hexdigest()[:8]}"
