"""What is done to each photo. Only a failure that is not the photo's, such as a full disk, is raised."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from camo_space.concurrency import batches, map_ahead
from camo_space.errors import CamoSpaceError
from camo_space.files import printable
from camo_space.imaging.photos import Photo, load_photo
from camo_space.jobs.pictures import SHOW_THE_PHOTO, describe, draw, with_masks
from camo_space.jobs.records import Job, Kind, Record, picture_path, stamp_of
from camo_space.jobs.store import JobFolder
from camo_space.results import Segmentation

if TYPE_CHECKING:
    from camo_space.pipelines import Pipeline

Outcome = tuple[Record, str | None]
"""The record that a photo now has, and what went wrong, if anything."""


def _reason(step: str, error: Exception) -> str:
    return printable(str(error) if isinstance(error, CamoSpaceError) else f"{step} failed on it: {error!r:.300}")


def segment_all(
    find: "Pipeline", tasks: list[tuple[Record, Record]], options: dict[str, Any]
) -> Iterator[tuple[Record, Record, Segmentation | str]]:
    def read(task: tuple[Record, Record]) -> tuple[Record, Record, Photo | str]:
        # Stamped first, so that a file that changes while it is read is noticed the next time.
        place, earlier = task[0].model_copy(update={"stamp": stamp_of(task[0].path)}), task[1]
        try:
            return place, earlier, load_photo(place.path, name="The file")
        except Exception as error:
            return place, earlier, _reason("Reading", error)

    def answers(photos: list[Photo]) -> Sequence[Segmentation | str]:
        try:
            return find(photos, **options)
        except Exception as error:
            if len(photos) > 1:
                return [answer for photo in photos for answer in answers([photo])]
            if isinstance(error, CamoSpaceError | OSError):
                # This raises too where the photo is not at fault, as after a failed download.
                find.warm_up()
            return [_reason("The model", error)]

    for batch in batches(map_ahead(read, tasks, find.runtime.batch), find.runtime.batch):
        results = iter(answers([photo for _, _, photo in batch if isinstance(photo, Photo)]))
        for place, earlier, photo in batch:
            yield place, earlier, next(results) if isinstance(photo, Photo) else photo


def write_result(folder: JobFolder, job: Job, place: Record, earlier: Record, result: Segmentation | str) -> Outcome:
    where = place.model_dump(include={"key", "file", "source", "stem", "stamp"})
    if not isinstance(result, str):
        try:
            fields, soft_map = describe(result)
            record = Record(**where, **fields, settings_digest=job.settings_digest)
            pictures = dict(draw(record, job.kinds, result.photo, soft_map))
        except Exception as error:
            result = _reason("Drawing", error)
        else:
            folder.save_result(record, earlier, soft_map, pictures)
            return record, None
    if earlier.status != "error":
        return earlier, result
    folder.save(record := Record(**where, status="error", error=result))
    return record, result


def redraw(folder: JobFolder, record: Record, kinds: list[Kind]) -> Outcome:
    try:
        mask_file = folder.root / picture_path("mask", record.stem)
        record = record if record.has_masks else with_masks(record, mask_file)
        shown = record
        # Pictures follow an edited mask, as long as it is still a mask of this photo.
        with suppress(CamoSpaceError):
            shown = with_masks(record, mask_file) if folder.has_edited_mask(record) else record
        photo = load_photo(record.path, name="The file") if SHOW_THE_PHOTO.intersection(kinds) else None
        if photo and (photo.digest, photo.size) != (record.digest, record.size):
            raise CamoSpaceError("It no longer reads as the photo that was segmented, so nothing is drawn on it.")
        soft_map = folder.soft_map(record).read_bytes() if "probability" in kinds else b""
        pictures = dict(draw(shown, kinds, photo, soft_map)) if kinds else {}
    except Exception as error:
        return record, _reason("Drawing", error)
    folder.save_pictures(record, pictures)
    return record, None
