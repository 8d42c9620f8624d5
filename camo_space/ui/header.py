"""What stands above the tabs: the title, the warm-up notice, and the photo that all tabs share."""

import functools
from typing import Any

import gradio as gr
from markupsafe import Markup
from PIL import ImageOps

from camo_space.examples import gallery
from camo_space.ui import markup, widgets
from camo_space.ui.backend import Backend
from camo_space.ui.events import listen
from camo_space.ui.examples import MAX_EXAMPLES, gallery_folder, load_examples
from camo_space.ui.photos import OpenPhoto

THUMBNAIL = (168, 168)
POLL_SECONDS = 2
TITLE = Markup("<h1>camo-space</h1><p>Finds what hides in a photo, outlines it and names it.</p>")
WARMING = (
    "The models are warming up. You can choose a photo already, and it will wait its turn. "
    "The very first start also downloads them, which takes a few minutes."
)


def build(backend: Backend, page: gr.Blocks) -> None:
    widgets.view(TITLE, elem_id="title")
    status = widgets.view(elem_id="status")
    with widgets.picker():
        examples = widgets.view()
    fetch = gr.Button("Fetch nine example photos", size="sm", visible=False, scale=0, elem_id="fetch")
    timer = gr.Timer(POLL_SECONDS, active=False)
    outputs = [status, examples, fetch, timer]

    def show_status() -> tuple[Any, ...]:
        warm, settings = backend.warm.is_set(), backend.settings
        notices = [markup.note("" if warm else WARMING, "warming"), *map(markup.problem, backend.problems)]
        can_fetch = not (settings.on_space or settings.examples or (gallery_folder() / gallery.CREDITS_FILE).exists())
        return (
            markup.join(notices),
            Markup('<div class="examples">{}</div>').format(markup.join(map(_thumbnail, backend.examples.values()))),
            gr.update(visible=can_fetch),
            gr.update(active=not warm),
        )

    def fetch_gallery() -> tuple[Any, ...]:
        if not (backend.settings.on_space or backend.settings.examples):
            gallery.fetch_gallery(gallery_folder())
            backend.offer(load_examples(None))
            backend.in_background(backend.answer_examples)
        return show_status()

    listen([page.load, timer.tick], show_status, [], outputs, lane="instant")
    listen([fetch.click], fetch_gallery, [], outputs, lane="hub", trigger_mode="once", show_progress_on=[examples])


@functools.lru_cache(MAX_EXAMPLES)
def _thumbnail(example: OpenPhoto) -> Markup:
    # A file's name would tell a pupil what to look for, so only the credit is shown.
    return Markup('<button data-example="{0}" title="{1}"><img src="{2}" alt="Example. {1}"></button>').format(
        example.photo.digest, example.credit, markup.data_address(ImageOps.fit(example.panel, THUMBNAIL))
    )
