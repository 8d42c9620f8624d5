"""The files of a folder tree, without what operating systems leave in it."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from camo_space.errors import CamoSpaceError

SYSTEM_FOLDERS = frozenset({"__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"})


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
            if name.startswith(".") or name.casefold() in SYSTEM_FOLDERS:
                continue
            if not is_folder:
                yield folder / name
            elif not skip(folder / name):
                yield from walk(folder / name, ancestors | {real})

    return walk(folder, frozenset())


def list_some(names: list[str], most: int = 5) -> str:
    """The first few names, for a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
