"""Runs a job: reading, the model and writing overlap, and each photo is recorded as soon as it is done."""

import hashlib
import os
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from camo_space import __version__
from camo_space.concurrency import batches, map_ahead
from camo_space.errors import CamoSpaceError
from camo_space.files import list_some, printable
from camo_space.imaging.photos import Photo, load_photo
from camo_space.jobs.coco import coco_json
from camo_space.jobs.contact_sheet import contact_sheet
from camo_space.jobs.inputs import Item, absolute, list_photos
from camo_space.jobs.pictures import describe, encode_picture
from camo_space.jobs.records import (
    ALWAYS,
    COCO,
    EXTRAS,
    PICTURES,
    SHEET,
    TABLE,
    Job,
    Record,
    Stamp,
    picture_path,
    stamp_of,
)
from camo_space.jobs.store import JobFolder
from camo_space.jobs.table import results_table
from camo_space.jobs.team import join_team
from camo_space.progress import Progress
from camo_space.results import Segmentation

if TYPE_CHECKING:
    from camo_space.pipelines import Pipeline

Location = str | os.PathLike[str]


@dataclass(frozen=True)
class Summary:
    """Of the whole folder, earlier runs included."""

    found: int
    empty: int
    errors: int
    reused: int
    """How many photos an earlier run had done."""


@dataclass(frozen=True)
class _Reading:
    item: Item
    stamp: Stamp
    photo: Photo | str
    """The photo, or why there is none."""


def segment_folder(
    find: "Pipeline",
    inputs: Location | Sequence[Location],
    out: Location,
    *,
    extras: Collection[str] = (),
    overwrite: bool = False,
    progress: Progress | None = None,
    tell: Callable[[str], None] = lambda _: None,
    **options: Any,
) -> Summary | None:
    """Segment every photo below `inputs` into `out`, keeping what an earlier run finished.

    `extras` may hold "overlay", "cutout", "probability" and "coco". `tell` gets notes and each bad file's message.
    Under a launcher every process calls this, and all but the first get None.
    """
    if unknown := set(extras) - set(EXTRAS):
        raise CamoSpaceError(f"extras holds {min(unknown)!r}; expected some of: {', '.join(EXTRAS)}.")
    sources = [absolute(source) for source in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    if options.get("labels") is not None:
        # Read once: the file may be edited while the job runs.
        options["labels"] = find.resolve(**options).labels
    folder, settings, team = JobFolder(absolute(out)), _settings(find, options), join_team()

    with ExitStack() as claim:

        def plan() -> tuple[Job, list[Item], int]:
            items, notes = list_photos(sources, folder.root)
            claim.enter_context(folder.claimed())
            items += [] if overwrite else folder.earlier_photos(items)
            wanted = Job(settings=settings, extras=sorted(extras), run=uuid.uuid4().hex)
            job, to_do, gone = folder.begin(wanted, sources, items, overwrite=overwrite)
            if gone:
                notes.append(f"Dropped the results of photos that are gone or renamed: {list_some(gone)}.")
            for note in notes:
                tell(note)
            if reused := len(items) - len(to_do):
                tell(f"{reused:,} of {len(items):,} photos are already done.")
            return job, to_do, reused

        job, to_do, reused = team.from_leader(plan)
        share = to_do[team.rank :: team.size]

        def prepare() -> None:
            if folder.read_job() != job:
                raise CamoSpaceError(f"{folder.root} is not the first process's folder. Put --out on a shared disk.")
            if settings != job.settings:
                raise CamoSpaceError("The processes differ in settings, weights or precision. Give them one --device.")
            if share:
                find.load()

        def work() -> None:
            stage = "Segmenting" if team.size == 1 else f"Segmenting (the share of 1 process in {team.size})"
            show = progress if progress and team.leads and share else lambda *_: None
            show(stage, 0, len(share))
            written = map_ahead(
                lambda done: _write(folder, job, *done), _segment(find, share, options), find.runtime.batch
            )
            # Closing waits for the writers, so that none is still at work when the table is made.
            with closing(written):
                for count, record in enumerate(written, 1):
                    if record.error:
                        tell(f"{record.file}: {record.error}")
                    show(stage, count, len(share))

        team.gather(prepare)
        try:
            team.gather(work)
        finally:
            # Also after Ctrl-C, so that what is done can be looked at.
            counts = _summarise(folder, job) if team.leads else None
    return None if counts is None else Summary(counts["found"], counts["empty"], counts["error"], reused)


def _settings(find: "Pipeline", options: dict[str, Any]) -> dict[str, str]:
    """Whatever changes a result, in the order in which a difference is best explained."""
    given = find.resolve(**options).given()
    if labels := given.get("labels"):
        given["labels"] = f"{len(labels)} names ({hashlib.sha256(repr(sorted(labels)).encode()).hexdigest()[:12]})"
    settings = {"task": find.task, "preset": find.preset, "precision": find.runtime.precision}
    settings |= {"the database or weights": find.fingerprint[:16], **given, "camo-space": __version__}
    return {name: str(value) for name, value in settings.items()}


def _read(item: Item) -> _Reading:
    # Stamped first, so that a file that changes while it is read is done again.
    stamp = stamp_of(item.path)
    try:
        return _Reading(item, stamp, load_photo(item.path, name="The file"))
    except CamoSpaceError as error:
        return _Reading(item, stamp, str(error))


def _segment(
    find: "Pipeline", items: list[Item], options: dict[str, Any]
) -> Iterator[tuple[_Reading, Segmentation | str]]:
    def answers(photos: list[Photo]) -> Sequence[Segmentation | str]:
        try:
            return find(photos, **options)
        except (CamoSpaceError, OSError):
            raise
        # Whatever one odd photo sets off in a model must not end the night's work.
        except Exception as error:
            if len(photos) > 1:
                return [answer for photo in photos for answer in answers([photo])]
            return [f"The model failed on it: {error!r:.300}"]

    for batch in batches(map_ahead(_read, items, find.runtime.batch), find.runtime.batch):
        results = iter(answers([reading.photo for reading in batch if isinstance(reading.photo, Photo)]))
        for reading in batch:
            yield reading, next(results) if isinstance(reading.photo, Photo) else reading.photo


def _write(folder: JobFolder, job: Job, reading: _Reading, result: Segmentation | str) -> Record:
    item, sizes = reading.item, {}
    if isinstance(result, str):
        fields: dict[str, Any] = {"status": "error", "error": printable(result)}
    else:
        fields = describe(result, job.extras)
        for kind in (kind for kind in PICTURES if kind in ALWAYS or kind in job.extras):
            content = encode_picture(result, kind)
            folder.write(picture_path(kind, item.stem), content)
            sizes[kind] = len(content)
    source = printable(str(item.path))
    record = Record(file=item.file, source=source, stem=item.stem, stamp=reading.stamp, picture_bytes=sizes, **fields)
    folder.save(record)
    return record


def _summarise(folder: JobFolder, job: Job) -> Counter[str]:
    records = sorted(folder.records(), key=lambda record: record.file)
    folder.write(TABLE, results_table(records, job.extras))
    folder.write(SHEET, contact_sheet(records, folder.root))
    if "coco" in job.extras:
        folder.write(COCO, coco_json(records))
    return Counter(record.status for record in records)
