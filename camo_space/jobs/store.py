"""A job's output folder: who may use it, which results in it still hold, and writes that a kill cannot tear."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import ValidationError

from camo_space.errors import CamoSpaceError
from camo_space.files import list_some, printable
from camo_space.jobs.inputs import Item
from camo_space.jobs.records import (
    ALWAYS,
    COCO,
    FORMAT_VERSION,
    PICTURE_FOLDERS,
    PICTURES,
    SHEET,
    STATE,
    TABLE,
    Job,
    Record,
    picture_path,
    stamp_of,
)

START_AGAIN = "Choose another --out, or pass --overwrite to replace them."


class JobFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._job, self._records, self._partial = (root / STATE / name for name in ("job.json", "records", "partial"))

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """The system drops the lock when its process dies, so a killed job never blocks the next."""
        if self.root.is_file():
            raise CamoSpaceError(f"--out is {self.root}, a file; expected a folder.")
        taken = [name for name in sorted({TABLE, SHEET, COCO, *PICTURE_FOLDERS}) if os.path.lexists(self.root / name)]
        if taken and not (self.root / STATE).is_dir():
            raise CamoSpaceError(
                f"{self.root} already holds {list_some(taken)}, which this command did not write. Choose another --out."
            )
        self._records.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.root / STATE / "lock").acquire(timeout=0)
        except Timeout as error:
            raise CamoSpaceError(
                f"Another job is running in {self.root}. Wait for it, or choose another --out."
            ) from error
        with lock:
            shutil.rmtree(self._partial, ignore_errors=True)
            self._partial.mkdir(exist_ok=True)
            yield

    def read_job(self) -> Job | None:
        try:
            return Job.model_validate_json(self._job.read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def earlier_photos(self, items: list[Item]) -> list[Item]:
        """Those of earlier runs that still lie below the same folder, so that a job can grow a photo at a time."""
        listed = {item.path for item in items}
        earlier = (Item(Path(record.source), record.file, record.stem) for record in self.records())
        return [
            item
            for item in earlier
            if item.path == items[0].root / item.file and item.path not in listed and item.path.is_file()
        ]

    def begin(
        self, job: Job, inputs: Sequence[Path], items: list[Item], *, overwrite: bool
    ) -> tuple[Job, list[Item], list[str]]:
        """Drop every result that no longer holds. Gives the stored job, the photos to do, and those now gone."""
        records = {record.stem: record for record in self.records()}
        earlier = None if overwrite else self.read_job()
        if not overwrite and any(record.status != "error" for record in records.values()):
            self._check_settings(earlier, job)
            self._check_inputs(list(records.values()), inputs, items)
        if earlier and earlier.settings == job.settings:
            # An output stays on once asked for, so that a rerun never leaves it covering only some photos.
            job = job.model_copy(update={"extras": sorted({*job.extras, *earlier.extras})})
        held = set() if overwrite else {item.stem for item in items if self._holds(records.get(item.stem), item, job)}
        to_do = [item for item in items if item.stem not in held]
        if stale := (records.keys() - held) | {item.stem for item in to_do}:
            for name in (TABLE, SHEET, COCO):
                (self.root / name).unlink(missing_ok=True)
            for stem in stale:
                self._drop(stem)
        if overwrite:
            # Those of another format version were not read above.
            for path in self._records.iterdir():
                path.unlink()
        self.write(self._job, job.model_dump_json(indent=2).encode())
        return job, to_do, sorted(records[stem].file for stem in records.keys() - {item.stem for item in items})

    def records(self) -> Iterator[Record]:
        for path in self._records.glob("*.json"):
            # One that a power cut has damaged counts as not done.
            with suppress(ValidationError):
                if self._record_path((record := Record.model_validate_json(path.read_bytes())).stem) == path:
                    yield record

    def save(self, record: Record) -> None:
        self.write(self._record_path(record.stem), record.model_dump_json().encode())

    def write(self, path: str | Path, content: bytes) -> None:
        """The file appears whole or not at all."""
        target, partial = self.root / path, self._partial / uuid.uuid4().hex
        target.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        try:
            partial.replace(target)
        except PermissionError as error:
            raise CamoSpaceError(f"{target} cannot be replaced. If it is open, close it and run this again.") from error

    def _record_path(self, stem: str) -> Path:
        return self._records / f"{hashlib.sha256(stem.encode()).hexdigest()[:32]}.json"

    def _drop(self, stem: str) -> None:
        self._record_path(stem).unlink(missing_ok=True)
        for kind in PICTURES:
            (self.root / picture_path(kind, stem)).unlink(missing_ok=True)

    def _holds(self, record: Record | None, item: Item, job: Job) -> bool:
        if not record or record.status == "error" or not record.holds([*ALWAYS, *job.extras]):
            return False
        sizes = record.picture_bytes.items()
        if any(stamp_of(self.root / picture_path(kind, item.stem))[0] != size for kind, size in sizes):
            return False
        now = {"stamp": stamp_of(item.path), "source": printable(str(item.path))}
        if now == {"stamp": record.stamp, "source": record.source}:
            return True
        # Copying a folder changes its times, but not its photos.
        with suppress(OSError):
            if now["stamp"][0] == record.stamp[0] and _digest(item.path) == record.digest:
                self.save(record.model_copy(update=now))
                return True
        return False

    def _check_settings(self, earlier: Job | None, job: Job) -> None:
        if not earlier or earlier.format_version != FORMAT_VERSION:
            raise CamoSpaceError(f"{self.root} holds results in a format that this version cannot read. {START_AGAIN}")
        changes = [
            f"{name} was {earlier.settings.get(name, 'unset'):.40} and is now {job.settings.get(name, 'unset'):.40}"
            for name in {**job.settings, **earlier.settings}
            if earlier.settings.get(name) != job.settings.get(name)
        ]
        if changes:
            raise CamoSpaceError(f"{self.root} holds results made with other settings: {changes[0]}. {START_AGAIN}")

    def _check_inputs(self, records: list[Record], inputs: Sequence[Path], items: list[Item]) -> None:
        """A result goes with a photo that was deleted, but not because another memory card was named."""
        present = {(printable(item.path.name), stamp_of(item.path)[0]) for item in items}
        named = {Path(printable(str(source))) for source in inputs}
        listed = {item.path for item in items}
        done = {Path(record.source): record.stamp[0] for record in records if record.status != "error"}
        absent = [source for source, size in done.items() if (source.name, size) not in present]
        # A card mounted where the last one was looks like a folder whose photos were all deleted.
        swapped = len(absent) == len(done) > 1
        lost = []
        for source in absent:
            if source.exists():
                accounted_for = not named.isdisjoint([source, *source.parents]) or source in listed
            else:
                accounted_for = not swapped and (source.parent.is_dir() or not named.isdisjoint(source.parents))
            if not accounted_for:
                lost.append(str(source))
        if lost:
            raise CamoSpaceError(
                f"{self.root} holds results for photos that are not among these inputs: {list_some(sorted(lost), 2)}."
                f" Name those too. {START_AGAIN.replace('Choose', 'Or choose')}"
            )


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
