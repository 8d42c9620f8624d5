"""A visitor's files and zips, laid out as a folder of pairs within stated limits."""

import re
import shutil
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath

from camo_space.data.yolo import YAML_SUFFIXES
from camo_space.errors import CamoSpaceError
from camo_space.imaging.photos import SUFFIXES

MAX_FILES = 2000
MAX_UNPACKED_MB = 1024
LIMITS = f"{MAX_FILES:,} files and {MAX_UNPACKED_MB:,} MB once unpacked"
# Parsing YAML is slow, and a list of a thousand classes takes half of this.
MAX_YAML_KB = 64
# A path in one of these is only matched against the upload's own files. A table's row could name one on the server.
WANTED = SUFFIXES | {*YAML_SUFFIXES, ".json", ".txt", ".names"}
# Hidden files, and notes that would differ between two zips.
LITTER = re.compile(r"\.|(readme|licen[cs]e)(\..*)?\.txt$", re.IGNORECASE)
# A zip also lists its folders, and macOS adds a twin of every file.
MAX_ZIP_ENTRIES = 4 * MAX_FILES
ZIP_ENTRY_MARK = b"PK\x01\x02"


@dataclass(frozen=True)
class Member:
    """A loose file, or one within a zip."""

    name: PurePosixPath
    size: int
    source: Path | zipfile.Path
    checksum: int | Path


def lay_out(photos: Sequence[Path], masks: Sequence[Path], folder: Path) -> None:
    """Zips keep their own folders, and several are merged. Nothing is written until the totals are known."""
    with ExitStack() as archives:
        members: dict[PurePosixPath, Member] = {}
        for files, place in ((photos, "images" if masks else ""), (masks, "masks")):
            for file in files:
                for member in _members(file, PurePosixPath(place), archives):
                    if members.setdefault(member.name, member).checksum != member.checksum:
                        raise CamoSpaceError(f"Two different files are called {member.name}. Rename or remove one.")
                if len(members) > MAX_FILES or sum(part.size for part in members.values()) > MAX_UNPACKED_MB * 2**20:
                    raise _too_much(file)
        if not photos or not members:
            raise CamoSpaceError("No photos came. Add photos and their masks, or a zip that holds both.")
        for member in members.values():
            if member.name.suffix.lower() in YAML_SUFFIXES and member.size > MAX_YAML_KB * 2**10:
                raise CamoSpaceError(f"{member.name} is over the limit of {MAX_YAML_KB} kB for YAML. Leave it out.")
        for member in members.values():
            _write(member, folder / member.name)


def _too_much(file: Path) -> CamoSpaceError:
    return CamoSpaceError(
        f"With {file.name} the upload is over the limit of {LIMITS}. "
        "Send less, or run `camo-space db build` on your own machine."
    )


def _is_wanted(path: PurePath) -> bool:
    return path.suffix.lower() in WANTED and not LITTER.match(path.name)


def _members(file: Path, place: PurePosixPath, archives: ExitStack) -> list[Member]:
    if file.suffix.lower() != ".zip":
        # YOLO's texts stand in for masks, and lie in labels/ beside images/.
        folder = place.with_name("labels") if place.name and file.suffix.lower() == ".txt" else place
        return [Member(folder / file.name, file.stat().st_size, file, file)] if _is_wanted(file) else []
    # Opening a zip lists it whole, which for millions of entries takes gigabytes.
    if file.read_bytes().count(ZIP_ENTRY_MARK) > MAX_ZIP_ENTRIES:
        raise _too_much(file)
    try:
        archive = archives.enter_context(zipfile.ZipFile(file))
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise CamoSpaceError(f"{file.name} is not a zip, or is cut off. Zip the folder again.") from error
    members = []
    for entry in archive.infolist():
        # Read as a Windows path, a name is split at both kinds of slash.
        name = PureWindowsPath(entry.filename)
        if name.anchor or ".." in name.parts:
            raise CamoSpaceError(f"{file.name} holds {entry.filename}, a path that leads outside it. Zip it again.")
        if entry.is_dir() or not _is_wanted(name):
            continue
        # Only these two methods unpack in bounded steps.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or entry.flag_bits & 1:
            raise CamoSpaceError(f"{file.name} has a password or an unusual compression. Make a plain zip.")
        members.append(
            Member(place / name.as_posix(), entry.file_size, zipfile.Path(archive, entry.filename), entry.CRC)
        )
    return members


def _write(member: Member, target: Path) -> None:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with member.source.open("rb") as source, target.open("wb") as copy:
            shutil.copyfileobj(source, copy)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
        raise CamoSpaceError(f"{member.name} could not be unpacked. Zip the folder again.") from error
