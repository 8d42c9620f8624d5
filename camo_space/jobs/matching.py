"""Which stored result belongs to which photo. A result belongs to a photo's content, wherever that lies."""

import functools
import os
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from camo_space.errors import CamoSpaceError
from camo_space.files import name_key, printable
from camo_space.jobs.inputs import free_stem
from camo_space.jobs.records import NO_FILE, Record, Stamp, file_digest, stamp_of


@dataclass(frozen=True)
class Matching:
    records: list[Record]
    """The stored records in their order, each with its photo's present name and place."""
    missing: set[str]
    """The keys of those whose photos are not in the job's folder of photos."""
    named: set[str]
    """The keys of those whose photos are among the inputs."""
    new: list[Record]
    """A blank record for each other photo. One that has a missing photo's name has its key too."""


def match(stored: Sequence[Record], photos: Sequence[Path], inputs: Sequence[Path]) -> Matching:
    sources, listed = {record.key: record.path for record in stored}, set(photos)
    # Each file is stamped before it is read, so that one that changes meanwhile is noticed the next time.
    stamp = functools.cache(stamp_of)
    places = _places(stored, sources, photos, stamp)
    staying = (record for record in stored if places.get(record.key, sources[record.key]) == sources[record.key])
    root = _root(inputs, {record.source.removesuffix(record.file.replace("/", os.sep)) for record in staying})

    def file_of(path: Path) -> str | None:
        return str(path)[len(root) :].replace(os.sep, "/") if str(path).startswith(root) else None

    places = {key: place for key, place in places.items() if file_of(place)}
    files = {record.key: file_of(places.get(record.key, sources[record.key])) or record.file for record in stored}
    taken = {name_key(record.stem) for record in stored if printable(files[record.key]) == record.file}
    records = []
    for record in stored:
        update: dict[str, object] = {}
        if (place := places.get(record.key)) and (place, stamp(place)) != (sources[record.key], record.stamp):
            update |= {"source": printable(str(place)), "stamp": stamp(place)}
        if (file := printable(files[record.key])) != record.file:
            update |= {"file": file, "stem": free_stem(files[record.key], taken)}
        records.append(record.model_copy(update=update) if update else record)

    missing = {record.file: record for record in records if record.key not in places}
    named = {key for key, place in places.items() if place in listed}
    unclaimed = sorted(listed - set(places.values()), key=str)
    # A link may be another name for a photo that is done.
    others = {os.path.realpath(places[key]): key for key in places.keys() - named if unclaimed}
    new = []
    for path in unclaimed:
        if others and (same := others.get(os.path.realpath(path))):
            named.add(same)
            continue
        name = file_of(path) or path.name
        namesake, file, source = missing.get(printable(name)), printable(name), printable(str(path))
        key, stem = (namesake.key, namesake.stem) if namesake else (uuid.uuid4().hex, free_stem(name, taken))
        new.append(Record(key=key, file=file, source=source, stem=stem, stamp=NO_FILE, status="error"))
    return Matching(records, sources.keys() - places.keys(), named, new)


def _places(
    stored: Sequence[Record], sources: dict[str, Path], photos: Sequence[Path], stamp: Callable[[Path], Stamp]
) -> dict[str, Path]:
    """Where each record's photo is, if anywhere. A file is read only if its stamp has changed and its size fits."""
    digest = functools.cache(file_digest)

    def is_at(record: Record, path: Path) -> bool:
        if not record.digest:
            return os.path.lexists(path)
        return stamp(path) == record.stamp or (stamp(path)[0] == record.stamp[0] and digest(path) == record.digest)

    def search(records: Iterable[Record], *, same_name: bool) -> None:
        sought: dict[tuple[int, str], dict[str | None, deque[str]]] = defaultdict(lambda: defaultdict(deque))
        for record in records:
            sought[record.stamp[0], sources[record.key].name * same_name][record.digest].append(record.key)
        claimed, known = set(places.values()), set(sources.values())
        for path in (path for path in photos if sought and path not in claimed):
            alike = sought.get((stamp(path)[0], path.name * same_name))
            # A file that failed has no digest, so its name and size must do, unless that place is another record's.
            if alike and (keys := alike.get(digest(path)) or (None if path in known else alike.get(None))):
                places[keys.popleft()] = path

    listed = set(photos)
    places = {record.key: sources[record.key] for record in stored if is_at(record, sources[record.key])}
    # Under the same name it may be a copy. Under another it counts only where the first is gone.
    search((record for record in stored if places.get(record.key) not in listed), same_name=True)
    search((record for record in stored if record.digest and record.key not in places), same_name=False)
    return places


def _root(inputs: Sequence[Path], earlier: Iterable[str]) -> str:
    """The folder that holds all inputs, with a slash at its end. Naming only a part of a job renames nothing."""
    try:
        common = os.path.commonpath([source.parent if source.is_file() else source for source in inputs])
    except ValueError as error:
        raise CamoSpaceError("The inputs lie on different drives. Give each drive a job of its own.") from error
    common = common.rstrip(os.sep) + os.sep
    return min([common, *(root for root in earlier if root and common.startswith(root))], key=len)
