"""OVCamo as it is shipped: two JSON files that give each sample its class and each class its split."""

from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from camo_space.data.annotations import Id, invalid_file, read_json
from camo_space.data.classes import proper_spelling
from camo_space.data.listings import Listing, Row, choose_parts, table_of
from camo_space.data.options import DataOptions
from camo_space.errors import CamoSpaceError
from camo_space.files import list_some, name_key

Record = TypeVar("Record", bound=BaseModel)


class ClassInfo(BaseModel):
    name: str
    split: str


class SampleInfo(BaseModel):
    unique_id: Id
    base_class: str
    image: str
    mask: str
    """Like `image`, this gives only the suffix: the file is named after `unique_id`."""


def read_ovcamo(
    root: Path, documents: list[Path], pictures: list[Path], options: DataOptions, preferred: str
) -> Listing | None:
    """None where the folder has no sample_info.json."""
    found = {path.name.lower(): path for path in documents}
    if "sample_info.json" not in found:
        return None
    if "class_info.json" not in found:
        raise CamoSpaceError(f"{root} has OVCamo's sample_info.json but not its class_info.json. Put both there.")
    splits = {record.name: record.split for record in _records(found["class_info.json"], ClassInfo)}
    samples = _records(found["sample_info.json"], SampleInfo)
    if unknown := sorted({sample.base_class for sample in samples} - splits.keys()):
        raise CamoSpaceError(f"class_info.json lacks the class {list_some(unknown)}. Take both files from one release.")
    kept, notes = choose_parts(splits.values(), options.split, preferred, root)
    files: dict[str, dict[str, Path]] = defaultdict(dict)
    for path in pictures:
        files[path.parent.name.lower().removesuffix("s")][name_key(path.name)] = path
    rows, missing = [], []
    for sample in samples:
        if splits[sample.base_class] not in kept:
            continue
        wanted = {kind: sample.unique_id + PurePosixPath(getattr(sample, kind)).suffix for kind in ("image", "mask")}
        if absent := [f"{kind}/{name}" for kind, name in wanted.items() if name_key(name) not in files[kind]]:
            missing += absent
            continue
        image, mask = (files[kind][name_key(name)] for kind, name in wanted.items())
        rows.append(Row(sample.unique_id, image, mask, label=proper_spelling(sample.base_class), forgiving=True))
    if missing:
        raise CamoSpaceError(
            f"{root} lacks {list_some(missing)}, which sample_info.json lists. Expected train/image, train/mask,"
            " test/image and test/mask."
        )
    vocabulary = tuple(proper_spelling(name) for name, split in splits.items() if split in kept)
    return Listing(table_of(rows), [*notes, f"OVCamo layout, with {len(vocabulary)} classes."], vocabulary)


def _records(path: Path, kind: type[Record]) -> list[Record]:
    try:
        return TypeAdapter(list[kind]).validate_python(read_json(path))  # type: ignore[valid-type]
    except ValidationError as error:
        raise invalid_file(path, "OVCamo JSON", error) from error
