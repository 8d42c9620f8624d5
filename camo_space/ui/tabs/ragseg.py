"""The RAG-SEG tab: the method's options as sliders, over its map, its prompts and its mask."""

import dataclasses
from typing import Any

import gradio as gr

from camo_space.options import Options, read_options
from camo_space.results import Segmentation
from camo_space.ui import markup, pictures, widgets
from camo_space.ui.backend import Backend
from camo_space.ui.downloads import PICTURES, result_downloads
from camo_space.ui.events import listen
from camo_space.ui.models import Job
from camo_space.ui.widgets import StageValue

POINTS = {"positive_points": "Points on the object", "negative_points": "Points off the object"}
MORE = {
    "positive_threshold": "Positive threshold",
    "negative_threshold": "Negative threshold",
    "mask_prompt": "Mask prompt",
    "scoring": "Scoring",
    "top_k": "Top-k",
    "similarity": "Similarity",
}
DOWNLOADS = PICTURES | {
    "Retrieval map": lambda result: pictures.coarse_map(result, result.photo.full()),
    "Points": lambda result: pictures.prompts(result, result.photo.full()),
}


def build(backend: Backend) -> gr.Radio:
    """Returns the choice of database, to which the Databases tab adds."""
    stock = backend.models.retrieval("cod")
    defaults = dataclasses.replace(stock.resolve(scoring="nearest"), scoring=stock.defaults.scoring)
    controls: dict[str, Any] = {}

    def add_controls(labels: dict[str, str]) -> None:
        controls.update({name: widgets.option_control(name, labels[name], getattr(defaults, name)) for name in labels})

    with gr.Row():
        with gr.Column(scale=3, min_width=300), widgets.stage(corrections=True, elem_id="ragseg") as stage:
            picture = widgets.view(markup.placeholder())
        with gr.Column(scale=2, min_width=300):
            add_controls({"threshold": "Threshold"})
            size = widgets.size_slider(stock.database.manifest.sizes, stock.database.manifest.default_size)
            add_controls(POINTS)
            database = gr.Radio(backend.database_choices(), value="cod", label="Database", elem_id="ragseg-database")
            with gr.Accordion("More options", open=False):
                add_controls(MORE)
    inputs = [stage, database, size, *controls.values()]

    def answer(value: dict[str, Any], key: str, stops: dict[str, Any], *settings: Any) -> Segmentation | None:
        visit = StageValue(**value)
        if visit.photo is None:
            return None
        opened, source = backend.photo(visit.photo), backend.database(key)
        # Just after a change of database, the slider still has the last one's stops.
        sizes = backend.models.retrieval(source).database.manifest.sizes
        prototypes = min(sizes, key=lambda size: abs(size - stops["chosen"]))
        values = dict(zip(controls, settings, strict=True), prototypes=prototypes, points=visit.points(opened.photo))
        return opened.answer(backend.models, Job("rag-seg", _applicable(values), source, adjustable=True))

    def retrieve(value: dict[str, Any], *settings: Any) -> str:
        if (result := answer(value, *settings)) is None:
            return markup.placeholder()
        panel = backend.photo(value["photo"]).panel
        steps = [
            markup.figure(pictures.coarse_map(result, panel), "Retrieval map", "Brighter is more like an object."),
            markup.figure(pictures.prompts(result, panel), "Prompts", f"{len(result.stages.points)} points for SAM."),
        ]
        return pictures.correctable(backend, StageValue(**value), result) + markup.figures(steps, "pair")

    def adopt(key: str) -> tuple[float, dict[str, Any]]:
        manifest = backend.models.retrieval(backend.database(key)).database.manifest
        return manifest.threshold, widgets.sizes_value(manifest.sizes, manifest.default_size)

    result_downloads(backend.storage, answer, inputs, pictures=DOWNLOADS)
    listen([control.change for control in inputs], retrieve, inputs, [picture], failure=markup.problem)
    listen([database.change], adopt, [database], [controls["threshold"], size], lane="instant")
    return database


def _applicable(values: dict[str, Any]) -> Options:
    """The library refuses an option that does not apply, but a control always has a value."""
    if values["scoring"] != "nearest":
        values |= {"top_k": None, "similarity": None}
    for side in ("positive", "negative"):
        if values[f"{side}_points"] == 0:
            values[f"{side}_threshold"] = None
    return read_options("rag-seg", values)
