"""The example photos: from a folder, a Hub dataset, the fetched gallery, or generated."""

import itertools
import logging
from collections.abc import Iterator
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from camo_space.errors import CamoSpaceError
from camo_space.examples.gallery import CREDITS_FILE
from camo_space.files import cache_folder, walk_files
from camo_space.hub.ids import HubId
from camo_space.imaging.photos import SUFFIXES, PhotoSource, load_photo
from camo_space.synthetic import generate_scene
from camo_space.ui.photos import OpenPhoto

MAX_EXAMPLES = 12
GENERATED = ((1, 0.7), (5, 0.8), (2, 0.8), (7, 0.85), (9, 0.8), (4, 0.85))
"""Seeds and strengths."""
GENERATED_CREDIT = "A generated scene with a made-up creature. Try a real photo for a real name."

Entry = tuple[str, PhotoSource, str]
"""A name, the photo and its credit."""

logger = logging.getLogger(__name__)


def gallery_folder() -> Path:
    return cache_folder() / "gallery"


def load_examples(source: str | None) -> list[OpenPhoto]:
    """The first few readable photos of `source`; without one, the gallery if it was fetched, or generated scenes."""
    if source is None and not (gallery_folder() / CREDITS_FILE).exists():
        return generated_examples()
    folder = gallery_folder() if source is None else Path(source).expanduser()
    examples = []
    for name, photo, credit in itertools.islice(
        _folder(folder) if folder.is_dir() else _dataset(str(source)), MAX_EXAMPLES
    ):
        try:
            examples.append(OpenPhoto(load_photo(photo, name=name), credit))
        except CamoSpaceError as error:
            logger.warning("An example is left out: %s", error)
    if not examples:
        raise CamoSpaceError(f"There is no readable photo among the examples in {source or folder}.")
    return examples


def generated_examples() -> list[OpenPhoto]:
    scenes = (generate_scene(seed, camouflage=strength, size=(640, 480))[0] for seed, strength in GENERATED)
    return [
        OpenPhoto(load_photo(image, name=f"scene {number}"), GENERATED_CREDIT)
        for number, image in enumerate(scenes, start=1)
    ]


def _folder(folder: Path) -> Iterator[Entry]:
    file = folder / CREDITS_FILE
    try:
        credits = TypeAdapter(dict[str, str]).validate_json(file.read_text("utf-8-sig")) if file.exists() else {}
    except (ValidationError, UnicodeError) as error:
        raise CamoSpaceError(f'{file} should be JSON such as {{"frog.jpg": "Photo: A. Name"}}.') from error
    for path in walk_files(folder):
        if path.suffix.lower() in SUFFIXES:
            yield path.name, path, credits.get(path.name, "")


def _dataset(source: str) -> Iterator[Entry]:
    """The first split's first image column, with the column `credit` if there is one."""
    import datasets

    try:
        dataset = HubId.parse(source)
        rows = next(iter(datasets.load_dataset(dataset.repo, revision=dataset.revision, streaming=True).values()))
        column = [name for name, feature in rows.features.items() if isinstance(feature, datasets.Image)][0]  # noqa: RUF015
        first_rows = list(rows.take(MAX_EXAMPLES))
    except Exception as error:  # `datasets` has no common base class for its errors.
        raise CamoSpaceError(
            f"The examples {source} are neither a folder nor a reachable Hub dataset with an image column "
            f"({type(error).__name__}). Check the setting."
        ) from error
    for number, row in enumerate(first_rows, start=1):
        yield f"example {number}", row[column], str(row.get("credit") or f"From the dataset {dataset.repo}.")
