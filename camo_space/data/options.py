"""How photos and masks are read, declared once for the library and the commands."""

import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from camo_space.errors import CamoSpaceError


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    split: str | None = field(default=None, metadata={"help": "train, test, a subfolder's or split's name, or all."})
    list: Path | None = field(default=None, metadata={"help": "Keep the photos that this file names, one a line."})
    subset: str | None = field(default=None, metadata={"help": "A Hub dataset's configuration."})
    image_column: str | None = field(default=None, metadata={"help": "A Hub dataset's column of photos."})
    mask_column: str | None = field(default=None, metadata={"help": "A Hub dataset's column of masks."})
    classes: str | None = field(
        default=None,
        metadata={"help": "The foreground, split by commas: class names, or a label map's values."},
    )
    unannotated_empty: bool = field(
        default=False, metadata={"help": "Take a photo with no mask or annotation as holding nothing."}
    )
    photos: Path | None = field(default=None, metadata={"help": "Where an annotation file's photos are."})
    foreground: Literal["white", "black"] | None = field(
        default=None, metadata={"help": "The masks' object colour. Needed only if they look inverted."}
    )
    mask_orientation: Literal["upright", "stored"] | None = field(
        default=None, metadata={"help": "Whether masks were drawn on EXIF-rotated photos as shown or as stored."}
    )

    @property
    def class_list(self) -> tuple[str, ...]:
        return tuple(name.strip() for name in re.split(r"[,;\n]", self.classes or "") if name.strip())


def read_data_options(values: dict[str, Any]) -> DataOptions:
    """Check each option's name and value. `classes` may be a list too."""
    from pydantic import TypeAdapter, ValidationError

    known = [option.name for option in fields(DataOptions)]
    if unknown := values.keys() - known:
        raise CamoSpaceError(f"There is no option {min(unknown)!r}. Data takes: {', '.join(known)}.")
    if isinstance(values.get("classes"), list | tuple | set):
        values = {**values, "classes": ",".join(map(str, values["classes"]))}
    try:
        return TypeAdapter(DataOptions).validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        raise CamoSpaceError(f"{first['loc'][0]} is {first['input']!r}. {first['msg']}.") from error
