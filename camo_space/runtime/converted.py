"""Files that are made from a model once, with torch, and then kept in the user's cache."""

import hashlib
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from camo_space.artifacts.catalog import Backbone
from camo_space.concurrency import run_apart
from camo_space.errors import CamoSpaceError
from camo_space.files import cache_folder, draft_of
from camo_space.hub.backbones import fetch
from camo_space.progress import progress_bar
from camo_space.runtime.devices import has_torch

FOLDER = "converted"
# Raise this when a network's code or the way of converting it changes, so that old files are not used.
VERSION = 2
STAGE = "Converting models for this machine, once"


@dataclass(frozen=True)
class Converted:
    """The file's name ends in its checksum, so one rename stores both, and damage is noticed."""

    name: str
    """Tells apart everything that changes the content."""
    write: Callable[[Path], None] = field(compare=False)
    """Writes the file. It runs in another process, which spares ours torch's memory and keeps it clear of CUDA."""
    backbones: tuple[Backbone, ...] = field(compare=False)
    suffix: str = ".onnx"

    def path(self) -> Path:
        """The whole file, made now if it is missing or damaged."""
        if path := self._whole():
            return path
        _convert([self])
        return self._copies()[0]

    def _make(self) -> None:
        self._stem.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._stem.with_suffix(".lock")):
            if self._whole():
                return
            for damaged in self._copies():
                damaged.unlink()
            with draft_of(self._stem) as draft:
                run_apart("converting models", self.write, draft)
            self._stem.replace(f"{self._stem}-{_checksum(self._stem)}{self.suffix}")

    @property
    def _stem(self) -> Path:
        # A backbone in a folder has no revision to say that it changed.
        folders = [Path(backbone.repo) for backbone in self.backbones if backbone.revision is None]
        stamps = [file.stat().st_mtime_ns for folder in folders for file in sorted(folder.glob("*.safetensors"))]
        return cache_folder() / FOLDER / hashlib.sha256(f"{self.name}/{stamps}/{VERSION}".encode()).hexdigest()[:24]

    def _copies(self) -> list[Path]:
        return list(self._stem.parent.glob(f"{self._stem.name}-*"))

    def _whole(self) -> Path | None:
        return next((path for path in self._copies() if path.stem.endswith(f"-{_checksum(path)}")), None)


def convert_missing(files: Iterable[Converted]) -> None:
    """All the downloads first, then all the conversions under one progress bar."""
    if missing := [file for file in dict.fromkeys(files) if not file._copies()]:
        _convert(missing)


def _convert(files: list[Converted]) -> None:
    if not has_torch():
        raise CamoSpaceError(
            f"A converted model is {'damaged' if files[0]._copies() else 'missing'} in {cache_folder()}, and making "
            "it needs torch. Run `camo-space export` with the same task, preset and artifacts on a machine that has "
            "torch, and set CAMO_SPACE_CACHE to the folder that it writes."
        )
    for backbone in dict.fromkeys(backbone for file in files for backbone in file.backbones):
        fetch(backbone)
    with progress_bar() as progress:
        progress(STAGE, 0, len(files))
        for done, file in enumerate(files, start=1):
            file._make()
            progress(STAGE, done, len(files))


def _checksum(path: Path) -> str:
    """CRC-32, which is quick on any CPU. It guards against damage, not against people."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return f"{checksum:08x}"
