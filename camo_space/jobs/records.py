"""What a job folder stores, and where."""

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel

FORMAT_VERSION = 1

STATE = ".camo-space"
TABLE, SHEET, COCO = "results.csv", "contact-sheet.html", "coco.json"
PICTURES = {
    "mask": ("masks", ".png"),
    "thumbnail": ("thumbnails", ".jpg"),
    "overlay": ("overlays", ".jpg"),
    "cutout": ("cutouts", ".png"),
    "probability": ("probabilities", ".png"),
}
"""Each kind's folder and suffix."""
PICTURE_FOLDERS = frozenset(folder for folder, _ in PICTURES.values())
ALWAYS = frozenset({"mask", "thumbnail"})
EXTRAS = ("overlay", "cutout", "probability", "coco")

Stamp = tuple[int, int, int]
"""A file's size, and its modification and change times."""


def _stays_inside(stem: str) -> str:
    """A job deletes the pictures that its records name."""
    if ".." in Path(stem).parts:
        raise ValueError("leaves the job folder")
    return stem


class Job(BaseModel):
    """job.json. Its version covers the records too."""

    format_version: int = FORMAT_VERSION
    settings: dict[str, str]
    extras: list[str]
    run: str
    """Names the latest run, so that its processes can tell that they see one folder."""


class ObjectRecord(BaseModel):
    box_xyxy: tuple[int, int, int, int]
    area: int
    confidence: float
    label: str | None
    runs: str | None = None
    """COCO's compressed run lengths, where they were asked for."""


class Record(BaseModel):
    """One photo's result. It is written after the photo's pictures, so it vouches for them."""

    file: str
    source: str
    stem: Annotated[str, AfterValidator(_stays_inside)]
    stamp: Stamp
    status: Literal["found", "empty", "error"]
    error: str | None = None
    digest: str | None = None
    size: tuple[int, int] | None = None
    captured_at: datetime | None = None
    confidence: float | None = None
    label: str | None = None
    label_score: float | None = None
    label_fits: bool | None = None
    objects: list[ObjectRecord] = []
    picture_bytes: dict[str, int] = {}

    def picture(self, kind: str) -> str | None:
        return picture_path(kind, self.stem) if kind in self.picture_bytes else None

    def holds(self, outputs: Iterable[str]) -> bool:
        has_runs = all(found.runs for found in self.objects)
        return all(has_runs if output == "coco" else output in self.picture_bytes for output in outputs)


def picture_path(kind: str, stem: str) -> str:
    """Relative to the job folder."""
    folder, suffix = PICTURES[kind]
    return f"{folder}/{stem}{suffix}"


def stamp_of(path: Path) -> Stamp:
    """All zero for a file that is not there."""
    try:
        status = path.stat()
    except OSError:
        return (0, 0, 0)
    return (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
