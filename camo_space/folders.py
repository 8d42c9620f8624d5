"""The files of a folder tree, without what operating systems leave in it, and their names."""

import os
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath

from camo_space.errors import CamoSpaceError

SYSTEM_NAMES = frozenset(
    {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"}
)


def walk_files(folder: Path, skip: Callable[[Path], bool] = lambda _: False) -> Iterator[Path]:
    """In a fixed order. Links are followed, but not round in a circle; `skip` prunes subfolders."""

    def walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
        if (real := folder.resolve()) in ancestors:
            return
        try:
            with os.scandir(folder) as listing:
                entries = sorted((entry.name, entry.is_dir()) for entry in listing)
        except OSError as error:
            raise CamoSpaceError(f"The folder {folder} cannot be read: {error.strerror}.") from error
        for name, is_folder in entries:
            if name.startswith(".") or name.casefold() in SYSTEM_NAMES:
                continue
            if not is_folder:
                yield folder / name
            elif not skip(folder / name):
                yield from walk(folder / name, ancestors | {real})

    return walk(folder, frozenset())


def name_key(name: str | PurePath) -> str:
    """Equal for names that differ only in case, slashes, or macOS's way of writing accents."""
    return unicodedata.normalize("NFC", str(name).replace("\\", "/")).casefold()


def printable(name: str) -> str:
    """With any bytes that are not UTF-8 spelled out, since no text file can hold them."""
    return name.encode(errors="backslashreplace").decode()


def list_some(names: list[str], most: int = 5) -> str:
    """The first few names, for a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
