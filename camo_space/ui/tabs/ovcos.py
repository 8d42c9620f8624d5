"""The OVCOS tab: outline what hides, and name it from the visitor's vocabulary."""

import json
import time
from typing import Any

import gradio as gr
from markupsafe import Markup
from pydantic import BaseModel

from camo_space.errors import CamoSpaceError
from camo_space.imaging import drawing
from camo_space.labels import DEFAULT_VOCABULARY, MAX_LABELS, READY_LISTS, split_labels
from camo_space.options import Options
from camo_space.results import FoundObject, Segmentation
from camo_space.ui import markup, widgets
from camo_space.ui.backend import Backend
from camo_space.ui.downloads import result_downloads
from camo_space.ui.events import listen
from camo_space.ui.models import QUICK_NAMES, Job
from camo_space.ui.pictures import correctable
from camo_space.ui.widgets import StageValue

ACCURATE_GONE = "The accurate answer for this photo is no longer held. Press Accurate again."
PRESET_NOTE = Markup('<p class="note preset" data-preset="{0}">Made with the {0} preset.</p>')


class AccurateRequest(BaseModel):
    """What came of the visitor's last press on Accurate. The browser keeps it, so a download matches the picture."""

    photo: str | None = None
    refusal: str = ""
    time: float = 0
    """Makes a second press on the same photo a change."""

    def granted(self, visit: StageValue) -> bool:
        return self.photo == visit.photo and not self.refusal


class NamesUnreadError(CamoSpaceError):
    """A long, new vocabulary is still being read."""


def build(backend: Backend) -> None:
    request = gr.JSON(AccurateRequest().model_dump(), label="Accurate", visible="hidden")
    with gr.Row(elem_id="ovcos-row"):
        with gr.Column(scale=3, min_width=300), widgets.stage(corrections=True, elem_id="ovcos") as stage:
            picture = widgets.view(markup.placeholder())
        with gr.Column(scale=2, min_width=300):
            names = widgets.view(elem_id="ovcos-names")
            vocabulary = gr.Textbox(
                label="Names to choose from",
                info=f"Up to {MAX_LABELS:,}, in any language, between commas or on lines. "
                f"Empty means {len(DEFAULT_VOCABULARY)} masters of camouflage.",
                placeholder="frog, moth, stick insect",
                max_lines=4,
                submit_btn="Name it",
            )
            with gr.Row(elem_classes="chips"):
                for title in READY_LISTS:
                    _ready_list(title, vocabulary, stage)
            if backend.models.offers_accurate:
                _preset_buttons(backend, stage, request)
    inputs, names_read = [stage, vocabulary, request], gr.Number(visible="hidden")

    def answer(value: dict[str, Any], text: str | None, asked: dict[str, Any]) -> Segmentation | None:
        visit = StageValue(**value)
        if visit.photo is None:
            return None
        opened, labels = backend.photo(visit.photo), vocabulary_of(text)
        if unread := backend.models.slow_names(labels):
            raise NamesUnreadError(
                f"Reading {len(unread):,} new names, about thirty a second. The answer follows; if not, press Name it."
            )
        accurate = AccurateRequest(**asked).granted(visit)
        if accurate and not opened.has_accurate_passes:
            raise CamoSpaceError(ACCURATE_GONE)
        options = Options(labels=labels, points=visit.points(opened.photo))
        return opened.answer(backend.models, Job("ovcos", options, accurate=accurate, adjustable=True))

    def name_objects(value: dict[str, Any], text: str | None, asked: dict[str, Any]) -> tuple[str, str]:
        visit, last = StageValue(**value), AccurateRequest(**asked)
        if visit.photo and last.granted(visit) and not backend.photo(visit.photo).has_accurate_passes:
            last.refusal = ACCURATE_GONE
        try:
            result = answer(value, text, last.model_dump())
        except NamesUnreadError as notice:
            return markup.placeholder(str(notice)), ""
        if result is None:
            return markup.placeholder(), ""
        shown = correctable(backend, visit, result)
        if backend.models.offers_accurate:
            shown += PRESET_NOTE.format("accurate" if last.granted(visit) else "fast")
        if last.refusal and last.photo == visit.photo:
            shown += markup.note(f"{last.refusal} This is the fast answer.", "doubt")
        return shown, markup.join(map(_named, result.objects))

    def mark(value: dict[str, Any], _: str | None, asked: dict[str, Any]) -> str:
        return "-accurate" if AccurateRequest(**asked).granted(StageValue(**value)) else ""

    def read_names(text: str | None) -> Any:
        labels = vocabulary_of(text) or ()
        backend.models.read_slow_names(labels)
        # Also when none was left to read: a classmate may have sent the same list while this visitor waited.
        return time.time() if len(labels) > QUICK_NAMES else gr.skip()

    result_downloads(backend.storage, answer, inputs, mark=mark)
    typed = [vocabulary.submit, vocabulary.blur]
    listen(
        [stage.change, names_read.change, request.change, *typed],
        name_objects,
        inputs,
        [picture, names],
        failure=lambda message: (markup.problem(message), ""),
    )
    # Last, because a browser runs one event's listeners in turn. The one above says what is wrong with a list.
    listen(typed, read_names, [vocabulary], [names_read], lane="names", failure=lambda _: gr.skip())


def vocabulary_of(text: str | None) -> tuple[str, ...] | None:
    """A tuple, because the library would take a text that names a file for that file."""
    return split_labels(text) if text and text.strip() else None


def _preset_buttons(backend: Backend, stage: gr.HTML, request: gr.JSON) -> None:
    cost = (
        "a few seconds of your daily GPU time for each photo. Clicks and new names then cost nothing"
        if backend.models.gpu
        else "a few seconds, and some minutes the first time, to download and convert a model"
    )
    with gr.Column(elem_classes="results"):
        with gr.Row(elem_classes="chips"):
            fast, accurate = (
                gr.Button(title, size="sm", min_width=0, scale=0, elem_id=title.lower())
                for title in ("Fast", "Accurate")
            )
        widgets.view(markup.note(f"Accurate looks again with a larger model. It takes {cost}."))

    def look_again(value: dict[str, Any]) -> dict[str, Any]:
        outcome = AccurateRequest(photo=StageValue(**value).photo, time=time.time())
        try:
            backend.photo(outcome.photo or "").encode_accurately(backend.models)
        except CamoSpaceError as error:
            outcome.refusal = str(error)
        return outcome.model_dump()

    fast.click(None, None, request, js="() => ({photo: null})")
    accurate.click(None, None, accurate, js="() => 'Looking again…'")
    done = listen([accurate.click], look_again, [stage], [request], lane="accurate", trigger_mode="once")
    done.then(None, None, accurate, js="() => 'Accurate'")


def _named(found: FoundObject) -> Markup:
    return Markup(
        '<details class="object" style="--colour: rgb{}" {}><summary><i>{}</i> <bdi>{}</bdi></summary>{}</details>'
    ).format(
        drawing.colour_of(found.index),
        "" if found.index else "open",
        found.index + 1,
        drawing.caption(found.label, found.label_fits),
        markup.name_bars(found),
    )


def _ready_list(title: str, vocabulary: gr.Textbox, stage: gr.HTML) -> None:
    """A button that fills the box, and stamps the stage so that its listener asks again."""
    script = f"(stage) => [{json.dumps(', '.join(READY_LISTS[title]))}, {{...stage, asked: Date.now()}}]"
    gr.Button(title, size="sm", min_width=0, scale=0).click(None, stage, [vocabulary, stage], js=script)
