"""The text files that come with photos: lists, JSON and YAML."""

import json
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, TypeAdapter, ValidationError

from camo_space.errors import CamoSpaceError
from camo_space.imaging.photos import read_file

Model = TypeVar("Model")


def _as_text(value: Any) -> Any:
    return str(value).removesuffix(".0") if isinstance(value, int | float) else value


Id = Annotated[str, BeforeValidator(_as_text)]
"""Tools write 1, 1.0 or "1"."""


def read_text(path: Path) -> str:
    data = read_file(path)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise CamoSpaceError(f"{path} is not Unicode text. Save it as UTF-8.") from error


def read_lines(path: Path) -> list[str]:
    """Stripped, and without the blank ones."""
    return [line for line in map(str.strip, read_text(path).splitlines()) if line]


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise CamoSpaceError(f"{path} is not valid JSON: {error}. Export it again.") from error


def validated(document: Any, model: TypeAdapter[Model], path: Path, kind: str) -> Model:
    try:
        return model.validate_python(document)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][:3])) or "the top"
        raise CamoSpaceError(f"{path} is not valid {kind}: at {place}: {first['msg']}. Export it again.") from error
