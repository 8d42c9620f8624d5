"""The page's layout."""

import gradio as gr

from camo_space.ui import api, header, markup, widgets
from camo_space.ui.backend import Backend
from camo_space.ui.settings import MAX_QUEUE, MAX_UPLOAD_MB
from camo_space.ui.tabs import databases, joint, learn, ovcos, ragseg


def build_page(backend: Backend) -> gr.Blocks:
    with gr.Blocks(title="camo-space", analytics_enabled=False) as page:
        header.build(backend, page)
        with gr.Tabs(elem_id="tabs", overflow_behavior="wrap") as tabs:
            with gr.Tab("OVCOS", id="ovcos"):
                ovcos.build(backend)
            with gr.Tab("RAG-SEG", id="ragseg"):
                database = ragseg.build(backend)
            with gr.Tab("COD + SOD", id="joint"):
                compared = joint.build(backend)
            with gr.Tab("Databases", id="databases"):
                databases.build(backend, databases.OtherTabs(tabs, database, compared))
            with gr.Tab("Learn", id="learn"):
                learn.build(backend)
        terms = (
            f"Uploads may be up to {MAX_UPLOAD_MB} MB. They, and the databases that you build, are deleted "
            f"{backend.settings.keep_minutes:g} minutes after their last use. There are no analytics. The bundled "
            "weights and databases are for non-commercial research and teaching."
        )
        widgets.view(markup.note(terms, "credit"), elem_id="terms")
        api.build(backend)
    # With the API closed, no request can skip the queue.
    return page.queue(max_size=MAX_QUEUE, api_open=False)
