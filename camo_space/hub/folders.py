"""Writing a new folder or file whole or not at all."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from camo_space.errors import CamoSpaceError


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


def write_new_folder(folder: str | Path, files: Mapping[str, bytes]) -> Path:
    """Write beside the destination, then rename: a kill, a full disk or a rival writer leaves no half of it."""
    target = check_new_folder(folder)
    with _write_failures(folder), _draft_of(target) as draft:
        draft.mkdir()
        for name, content in files.items():
            _write_to_disk(draft / name, content)
        with contextlib.suppress(FileNotFoundError):
            target.rmdir()
    return Path(folder).expanduser()


def write_new_file(path: Path, content: bytes) -> Path:
    target = path.expanduser()
    if target.exists():
        raise CamoSpaceError(f"{path} already exists, and nothing is ever overwritten. Name a new file.")
    with _write_failures(path), _draft_of(target) as draft:
        _write_to_disk(draft, content)
    return target


@contextlib.contextmanager
def _draft_of(target: Path) -> Iterator[Path]:
    """A path on the target's disk, which becomes the target if the block ends well."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".camo-space-unfinished-", dir=target.parent) as staging:
        # The temporary folder is its owner's alone; what is made inside it has the usual permissions.
        draft = Path(staging, "draft")
        yield draft
        draft.rename(target)


def _write_to_disk(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


@contextlib.contextmanager
def _write_failures(folder: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CamoSpaceError(f"Could not write {folder}: {error.strerror}. Name another folder.") from error
