"""The OVCOS tab: outline what hides, and name it from the visitor's vocabulary."""

import json
import time
from typing import Any

import gradio as gr
from markupsafe import Markup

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

TOP_NAMES = 5


class NamesUnreadError(CamoSpaceError):
    """A long, new vocabulary is still being read."""


def build(backend: Backend) -> None:
    with gr.Row():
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
    inputs, names_read = [stage, vocabulary], gr.Number(visible="hidden")

    def answer(value: dict[str, Any], text: str | None) -> Segmentation | None:
        visit = StageValue(**value)
        if visit.photo is None:
            return None
        opened, labels = backend.photo(visit.photo), vocabulary_of(text)
        if unread := backend.models.slow_names(labels):
            raise NamesUnreadError(
                f"Reading {len(unread):,} new names, about ten a second. The answer follows; if not, press Name it."
            )
        options = Options(labels=labels, points=visit.points(opened.photo))
        return opened.answer(backend.models, Job("ovcos", options, adjustable=True))[0]

    def name_objects(value: dict[str, Any], text: str | None) -> tuple[str, str]:
        try:
            result = answer(value, text)
        except NamesUnreadError as notice:
            return markup.placeholder(str(notice)), ""
        if result is None:
            return markup.placeholder(), ""
        return correctable(backend, StageValue(**value), result), object_names(result)

    def read_names(text: str | None) -> Any:
        labels = vocabulary_of(text) or ()
        backend.models.read_slow_names(labels)
        # Also when none was left to read: a classmate may have sent the same list while this visitor waited.
        return time.time() if len(labels) > QUICK_NAMES else gr.skip()

    result_downloads(backend.storage, answer, inputs)
    typed = [vocabulary.submit, vocabulary.blur]
    listen(
        [stage.change, names_read.change, *typed],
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


def object_names(result: Segmentation) -> Markup:
    return markup.join(_named(found) for found in result.objects)


def _named(found: FoundObject) -> Markup:
    doubt = "" if found.label_fits else "None of these names fits well. This is only the nearest: try other names."
    return Markup(
        '<details class="object" style="--colour: rgb{}" {}><summary><i>{}</i> <bdi>{}</bdi>{}</summary>{}{}</details>'
    ).format(
        drawing.colour_of(found.index),
        "" if found.index else "open",
        found.index + 1,
        found.label,
        "?" if doubt else "",
        markup.note(doubt, "doubt"),
        markup.bars(dict(list((found.scores or {}).items())[:TOP_NAMES])),
    )


def _ready_list(title: str, vocabulary: gr.Textbox, stage: gr.HTML) -> None:
    """A button that fills the box, and stamps the stage so that its listener asks again."""
    script = f"(stage) => [{json.dumps(', '.join(READY_LISTS[title]))}, {{...stage, asked: Date.now()}}]"
    gr.Button(title, size="sm", min_width=0, scale=0).click(None, stage, [vocabulary, stage], js=script)
