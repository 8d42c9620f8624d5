"""When a photo was taken, by the camera's own clock."""

import struct
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from PIL.ExifTags import Base

# Reconyx's camera traps may give the time only in their maker note. As in ExifTool's tables:
# how the note starts, the time's offset and layout, and the order of its fields.
_MONTH_FIRST = ("second", "minute", "hour", "month", "day", "year")
_DAY_FIRST = ("second", "minute", "hour", "day", "month", "year")
_RECONYX = (
    (b"\x01\xf1", 22, "<6H", _MONTH_FIRST),  # HyperFire and RapidFire,
    (b"\x01\xf1", 22, ">6H", _MONTH_FIRST),  # some of which swap these bytes
    (b"RECONYXH2\0", 62, "<6H", _DAY_FIRST),
    (b"RECONYXHF4K\0", 47, "<5BH", _DAY_FIRST),
    (b"RECONYXMF\0", 78, "<6H", _MONTH_FIRST),
    (b"RECONYXUF\0", 59, "<5BH", _DAY_FIRST),
)


def capture_time(tags: Mapping[int, Any]) -> datetime | None:
    """From EXIF tags, without a time zone. `DateTime` comes last, since editors overwrite it."""
    return (
        _parsed(tags.get(Base.DateTimeOriginal))
        or _reconyx_time(tags.get(Base.MakerNote))
        or _parsed(tags.get(Base.DateTimeDigitized))
        or _parsed(tags.get(Base.DateTime))
    )


def _parsed(text: object) -> datetime | None:
    with suppress(ValueError):
        return datetime.strptime(str(text)[:19], "%Y:%m:%d %H:%M:%S")
    return None


def _reconyx_time(note: object) -> datetime | None:
    for start, offset, layout, fields in _RECONYX:
        if isinstance(note, bytes) and note.startswith(start):
            with suppress(ValueError, struct.error):
                return datetime(**dict(zip(fields, struct.unpack_from(layout, note, offset), strict=True)))
    return None
