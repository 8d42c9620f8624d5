"""OVCamo as it is shipped: two JSON files that give each sample its class and each class its split."""

from collections import defaultdict
from pathlib import Path, PurePosixPath

from pydantic import BaseModel, TypeAdapter

from camo_space.data.classes import proper_spelling
from camo_space.data.documents import Id, read_json, validated
from camo_space.data.listings import Listing, Picture, Request, Row, choose_parts
from camo_space.errors import CamoSpaceError
from camo_space.files import list_some, name_key


class ClassInfo(BaseModel):
    name: str
    split: str


class SampleInfo(BaseModel):
    unique_id: Id
    base_class: str
    image: str
    mask: str
    """Like `image`, this gives only the suffix: the file is named after `unique_id`."""


def read_ovcamo(request: Request) -> Listing | None:
    """None where the folder has no sample_info.json."""
    root, found = request.root, {path.name.lower(): path for path in request.with_suffix(".json")}
    if "sample_info.json" not in found:
        return None
    if "class_info.json" not in found:
        raise CamoSpaceError(f"{root} has OVCamo's sample_info.json but not its class_info.json. Put both there.")
    class_file, sample_file = found["class_info.json"], found["sample_info.json"]
    classes = validated(read_json(class_file), TypeAdapter(list[ClassInfo]), class_file, "OVCamo JSON")
    samples = validated(read_json(sample_file), TypeAdapter(list[SampleInfo]), sample_file, "OVCamo JSON")
    splits = {record.name: record.split for record in classes}
    if unknown := sorted({sample.base_class for sample in samples} - splits.keys()):
        raise CamoSpaceError(f"class_info.json lacks the class {list_some(unknown)}. Take both files from one release.")
    kept, notes = choose_parts(splits.values(), request.options.split, request.preferred, root)
    files: dict[str, dict[str, Path]] = defaultdict(dict)
    for path in request.pictures:
        files[path.parent.name.lower().removesuffix("s")][name_key(path.name)] = path
    rows, missing = [], []
    for sample in samples:
        if splits[sample.base_class] not in kept:
            continue
        wanted = {kind: sample.unique_id + PurePosixPath(getattr(sample, kind)).suffix for kind in ("image", "mask")}
        if absent := [f"{kind}/{name}" for kind, name in wanted.items() if name_key(name) not in files[kind]]:
            missing += absent
            continue
        image, mask = (Picture.at(files[kind][name_key(name)]) for kind, name in wanted.items())
        rows.append(Row(sample.unique_id, image, mask, label=proper_spelling(sample.base_class), forgiving=True))
    if missing:
        raise CamoSpaceError(
            f"{root} lacks {list_some(missing)}, which sample_info.json lists. Expected train/image, train/mask,"
            " test/image and test/mask."
        )
    vocabulary = tuple(proper_spelling(name) for name, split in splits.items() if split in kept)
    return Listing(rows, [*notes, f"OVCamo layout, with {len(vocabulary)} classes."], vocabulary)
