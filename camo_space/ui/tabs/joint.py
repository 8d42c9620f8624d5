"""The joint tab: one photo under several databases, side by side (RAG-SEG's appendix H)."""

from typing import Any

import gradio as gr

from camo_space.ui import markup, widgets
from camo_space.ui.backend import Backend
from camo_space.ui.events import listen
from camo_space.ui.models import BUNDLED_DATABASES, Job
from camo_space.ui.widgets import StageValue

INTRODUCTION = (
    "The same method, and only the database differs: cod remembers things that hide, sod things that stand out, "
    "and cod+sod both."
)


def build(backend: Backend) -> gr.CheckboxGroup:
    """Returns the choice of databases, to which the Databases tab adds."""
    with widgets.stage(elem_id="joint") as stage:
        panels = widgets.view(markup.placeholder())
    databases = gr.CheckboxGroup(
        backend.database_choices(), value=list(BUNDLED_DATABASES), label="Databases", info=INTRODUCTION
    )

    def compare(value: dict[str, Any], chosen: list[str]) -> str:
        visit, keys = StageValue(**value), list(dict.fromkeys(chosen))
        if visit.photo is None or not keys:
            return markup.placeholder() if keys else markup.placeholder("Tick a database below.")
        opened = backend.photo(visit.photo)
        results = [opened.answer(backend.models, Job("rag-seg", database=backend.database(key))) for key in keys]
        figures = (
            markup.figure(result.overlay_on(opened.panel), backend.database_title(key), markup.verdict(result))
            for key, result in zip(keys, results, strict=True)
        )
        return markup.figures(figures) + markup.note(opened.credit, "credit")

    listen([stage.change, databases.change], compare, [stage, databases], [panels], failure=markup.problem)
    return databases
