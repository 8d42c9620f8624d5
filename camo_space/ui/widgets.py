"""The controls that Gradio does not have. Their scripts are in static/."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import gradio as gr
from pydantic import BaseModel, Field

from camo_space.imaging.photos import SUFFIXES, Photo
from camo_space.imaging.views import Point
from camo_space.options import MAX_CLICKS, OPTION_SPECS, Click
from camo_space.ui.settings import MAX_UPLOAD_MB

STATIC = Path(__file__).parent / "static"

_CORRECTIONS = """
<div class="toolbar">
  <span>Click the picture to</span>
  <span class="switch">
    <button data-mode="add" aria-pressed="${mode == 'add'}">Add</button>
    <button data-mode="remove" aria-pressed="${mode == 'remove'}">Remove</button>
  </span>
  <button data-keep="-1" ${value.clicks.length ? '' : 'disabled'}>Undo</button>
  <button data-keep="0" ${value.clicks.length ? '' : 'disabled'}>Clear ${value.clicks.length || ''}</button>
</div>"""


class StageValue(BaseModel):
    """What a stage sends."""

    photo: str | None = None
    clicks: Annotated[list[Point], Field(max_length=MAX_CLICKS)] = []
    """x and y are shares of the picture's width and height."""

    def points(self, photo: Photo) -> tuple[Click, ...] | None:
        return tuple((x * photo.size[0], y * photo.size[1], on_object) for x, y, on_object in self.clicks) or None


def view(content: str = "", **details: Any) -> gr.HTML:
    """A place for markup from the server."""
    return gr.HTML(content, js_on_load=None, apply_default_css=False, **details)


def picker() -> gr.HTML:
    """Sets the photo that all tabs share: an upload, or a click on an example among its children."""
    template = f"""
<label class="drop">
  <input type="file" accept="image/*,{",".join(sorted(SUFFIXES))}">
  <b>Choose a photo</b><small role="status">or drop or paste one</small>
</label>@children"""
    return _widget("picker", template, None, max_megabytes=MAX_UPLOAD_MB)


def stage(*, corrections: bool = False, guesses: bool = False, **details: Any) -> gr.HTML:
    """Holds a tab's pictures. Its value, a `StageValue`, takes up the shared photo once the tab is in sight.

    Clicks gather in the browser and all are sent each time, so none is lost while an answer is on its way.
    """
    template = f"{_CORRECTIONS if corrections else ''}@children"
    most = MAX_CLICKS if corrections else int(guesses)
    return _widget("stage", template, StageValue().model_dump(), mode="add", most_clicks=most, **details)


def size_slider(sizes: Sequence[int], chosen: int) -> gr.HTML:
    """K takes only a few values, which double, so the slider has a stop for each. Its value is `sizes_value`."""
    template = """
<label>Prototypes (K) <output>${value.chosen}</output>
  <input type="range" aria-label="Prototypes (K)" aria-valuetext="${value.chosen}"
         min="0" max="${value.sizes.length - 1}" value="${value.sizes.indexOf(value.chosen)}">
</label>
<div class="stops">${value.sizes.map(size => '<span>' + size + '</span>').join('')}</div>"""
    return _widget("sizes", template, sizes_value(sizes, chosen), container=True, padding=True)


def sizes_value(sizes: Sequence[int], chosen: int) -> dict[str, Any]:
    return {"sizes": sorted(set(sizes)), "chosen": chosen}


def option_control(name: str, label: str, value: Any) -> Any:
    """The control for one of the library's options."""
    spec = OPTION_SPECS[name]
    if spec.choices:
        return gr.Radio(list(spec.choices), value=value, label=label, info=spec.help)
    if spec.bounds is None:
        return gr.Checkbox(value, label=label, info=spec.help)
    return gr.Slider(*spec.bounds, value=value, step=1 if spec.kind is int else 0.01, label=label, info=spec.help)


def _widget(name: str, template: str, value: Any, **details: Any) -> gr.HTML:
    script = (STATIC / f"{name}.js").read_text("utf-8")
    return gr.HTML(
        value,
        html_template=template,
        js_on_load=script,
        apply_default_css=False,
        elem_classes=f"camo-{name}",
        **details,
    )
