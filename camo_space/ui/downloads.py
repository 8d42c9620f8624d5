"""Full-size files, made only when a visitor asks for one."""

import dataclasses
import re
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import gradio as gr
from PIL import Image

from camo_space.errors import CamoSpaceError
from camo_space.results import Segmentation
from camo_space.ui.events import Lane, listen
from camo_space.ui.storage import Storage

Painter = Callable[[Segmentation], Image.Image]

PAIR = "Pair for a database"
PAIR_QUALITY = 95
PICTURES: dict[str, Painter] = {
    "Mask": lambda result: Image.fromarray(result.mask).convert("L"),
    "Cut-out": Segmentation.cutout,
    "Overlay": Segmentation.overlay,
}
_SAVE = """(file) => {
  if (file) Object.assign(document.createElement("a"), { href: file.url, download: file.orig_name }).click();
}"""


def write_result(
    storage: Storage, result: Segmentation, kind: str, *, pictures: Mapping[str, Painter] = PICTURES, mark: str = ""
) -> Path:
    """`mark` follows the photo's name in the file's."""
    # A copy, so that the full-size mask does not stay behind in the cached result.
    result = dataclasses.replace(result)
    stem = re.sub(r"[^\w-]+", "_", Path(result.photo.name).stem)[:48]
    if kind != PAIR:
        path = storage.download_path(f"{stem}{mark}-{kind.lower().replace(' ', '-')}.png")
        pictures[kind](result).save(path, compress_level=1)
        return path
    # Two photos of one name must not collide when their pairs are put together.
    name, path = f"{stem}-{result.photo.digest[:8]}", storage.download_path(f"{stem}{mark}-pair.zip")
    with zipfile.ZipFile(path, "w") as archive:
        with archive.open(f"images/{name}.jpg", "w") as file:
            result.photo.full().save(file, "JPEG", quality=PAIR_QUALITY, subsampling=0)
        with archive.open(f"masks/{name}.png", "w") as file:
            pictures["Mask"](result).save(file, "PNG")
    return path


def download_button(title: str, write: Callable[..., Path], inputs: Sequence[Any], lane: Lane = "models") -> None:
    """Gradio's own download button needs its file before the click."""
    button = gr.Button(title, size="sm", min_width=0, scale=0, elem_classes="camo-download")
    file = gr.File(visible=False)
    written = listen(
        [button.click],
        lambda *values: str(write(*values)),
        inputs,
        [file],
        lane=lane,
        trigger_mode="once",
    )
    written.success(None, file, js=_SAVE)


def result_downloads(
    storage: Storage,
    answer: Callable[..., Segmentation | None],
    inputs: Sequence[Any],
    *,
    pictures: Mapping[str, Painter] = PICTURES,
    mark: Callable[..., str] = lambda *_: "",
) -> None:
    """A button for each picture and one for the pair. `answer` and `mark` take the values of `inputs`."""

    def writer(kind: str) -> Callable[..., Path]:
        def write(*values: Any) -> Path:
            if (result := answer(*values)) is None:
                raise CamoSpaceError("There is nothing to download yet. Choose a photo first.")
            return write_result(storage, result, kind, pictures=pictures, mark=mark(*values))

        return write

    with gr.Row(elem_classes=["chips", "results"]):
        for kind in (*pictures, PAIR):
            download_button(kind, writer(kind), inputs)
