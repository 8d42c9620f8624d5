"""Listing and naming files, and writing them whole or not at all."""

import contextlib
import os
import tempfile
import unicodedata
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path, PurePath

from platformdirs import user_cache_path

from camo_space.errors import CamoSpaceError

SYSTEM_NAMES = frozenset(
    {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"}
)


def walk_files(top: Path | Iterable[Path], skip: Callable[[Path], bool] = lambda _: False) -> Iterator[Path]:
    """The files below one folder or several, sorted; `skip` prunes subfolders.

    Links are followed, but each folder is listed once, under the name that passes through the fewest links.
    """
    waiting = deque([top] if isinstance(top, Path) else sorted(top, key=lambda folder: (folder.is_symlink(), folder)))
    seen: set[str] = set()
    files: list[Path] = []
    while waiting:
        folder = waiting.popleft()
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        for entry in _visible_entries(folder):
            path = folder / entry.name
            # The entry's own test raises on a link that leads to itself.
            if not (os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()):  # noqa: PTH112
                files.append(path)
            elif not skip(path):
                (waiting.append if entry.is_symlink() else waiting.appendleft)(path)
    return iter(sorted(files, key=lambda file: file.parts))


def _visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        raise CamoSpaceError(f"The folder {folder} cannot be read: {error.strerror}.") from error
    return [entry for entry in entries if not entry.name.startswith(".") and entry.name.casefold() not in SYSTEM_NAMES]


def name_key(name: str | PurePath) -> str:
    """Equal for names that differ only in case, slashes, or macOS's way of writing accents."""
    return unicodedata.normalize("NFC", str(name).replace("\\", "/")).casefold()


def printable(name: str) -> str:
    """With any bytes that are not UTF-8 spelled out, since no text file can hold them."""
    return name.encode(errors="backslashreplace").decode()


def list_some(names: list[str], most: int = 5) -> str:
    """The first few names, for a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def cache_folder() -> Path:
    return Path(os.environ.get("CAMO_SPACE_CACHE") or user_cache_path("camo-space"))


@contextlib.contextmanager
def draft_of(target: Path, scratch: Path | None = None) -> Iterator[Path]:
    """A path to write a file or folder to, which replaces `target` in one step if the block ends well.

    A kill leaves the draft in a hidden folder beside the target, or in `scratch`, which must be on the same disk.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".camo-space-unfinished-", dir=scratch or target.parent) as staging:
        # The temporary folder is its owner's alone; what is made inside it has the usual permissions.
        draft = Path(staging, "draft")
        yield draft
        # Otherwise a power cut could keep the new name and lose the content.
        for file in filter(Path.is_file, [draft, *draft.rglob("*")]):
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        draft.replace(target)


def write_whole(path: Path, content: bytes, scratch: Path | None = None) -> None:
    with draft_of(path, scratch) as draft:
        draft.write_bytes(content)


def check_new_folder(folder: str | Path) -> Path:
    """Refuse a destination that is taken or cannot be written. Call it before long work. Returns the full path."""
    with _write_failures(folder):
        target = Path(folder).expanduser().resolve()
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise CamoSpaceError(f"{folder} already exists, and nothing is ever overwritten. Name a new folder.")
        if target == Path.cwd() or os.path.ismount(target):
            raise CamoSpaceError(f"{folder} is in use and cannot be replaced in one step. Name a new folder inside it.")
        tempfile.TemporaryFile(dir=next(parent for parent in target.parents if parent.exists())).close()
    return target


@contextlib.contextmanager
def new_folder(folder: str | Path) -> Iterator[Path]:
    """An empty folder to fill, which then appears as `folder`. A kill or a rival writer leaves no half of it."""
    target = check_new_folder(folder)
    with _write_failures(folder), draft_of(target) as draft:
        draft.mkdir()
        yield draft
        with contextlib.suppress(FileNotFoundError):
            target.rmdir()


def write_new_folder(folder: str | Path, files: Mapping[str, bytes]) -> Path:
    with new_folder(folder) as draft:
        for name, content in files.items():
            (draft / name).write_bytes(content)
    return Path(folder).expanduser()


def write_new_file(path: Path, content: bytes) -> Path:
    target = path.expanduser()
    if target.exists():
        raise CamoSpaceError(f"{path} already exists, and nothing is ever overwritten. Name a new file.")
    with _write_failures(path):
        write_whole(target, content)
    return target


@contextlib.contextmanager
def _write_failures(folder: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CamoSpaceError(f"Could not write {folder}: {error.strerror}. Name another folder.") from error
