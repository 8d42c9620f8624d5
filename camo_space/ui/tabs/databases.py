"""The Databases tab: open someone's database, or build, try, download and publish one's own."""

from dataclasses import dataclass
from typing import Any

import gradio as gr
from markupsafe import Markup

from camo_space.artifacts.licenses import RESEARCH_LICENSE
from camo_space.hub.listing import list_databases
from camo_space.ui import markup, visitor_databases, widgets
from camo_space.ui.backend import Backend
from camo_space.ui.downloads import download_button
from camo_space.ui.events import listen
from camo_space.ui.models import BUNDLED_DATABASES
from camo_space.ui.pair_uploads import LIMITS
from camo_space.ui.settings import MAX_UPLOAD_MB
from camo_space.ui.visitor_databases import hub_token

LICENSES = ("cc-by-4.0", "cc-by-sa-4.0", "cc-by-nc-4.0", "cc0-1.0", RESEARCH_LICENSE)
INTRODUCTION = (
    "A database teaches RAG-SEG a new kind of object, such as polyps, cracks or nests, with no training. "
    "Yours holds no photos, masks or file names, and each feature in it is the average of at least four patches."
)
REVEALS = (
    "A reader of your database can tell what kinds of object and surroundings your photos show, and whoever holds "
    "one of the photos, or one of the same place, can find a match. Tick Private for sensitive photos."
)


@dataclass(frozen=True)
class OtherTabs:
    """Their controls that offer the visitor's databases."""

    tabs: gr.Tabs
    ragseg: gr.Radio
    joint: gr.CheckboxGroup


def build(backend: Backend, others: OtherTabs) -> None:
    # The keys are kept in the browser's storage, so that they outlast the reload that a sign-in causes.
    opened, built = gr.BrowserState(), gr.BrowserState()
    widgets.view(markup.note(INTRODUCTION))
    with gr.Row():
        with gr.Column(min_width=320):
            opened_card = _open_one(backend, opened)
            with gr.Row(visible=False, elem_classes="chips") as opened_actions:
                _use_buttons(others, opened)
        with gr.Column(min_width=320):
            built_card = _build_one(backend, built)
            with gr.Column(visible=False) as built_actions:
                with gr.Row(elem_classes="chips"):
                    _use_buttons(others, built)
                    download_button("Database", lambda key: visitor_databases.write_zip(backend, key), [built], "hub")
                _publish_it(backend, built)

    def restore(opened_key: str | None, built_key: str | None, chosen: str, ticked: list[str]) -> list[Any]:
        """What the visitor has, after a change or a reload. A database that is gone leaves the choices too."""
        keys = (opened_key, built_key)
        choices = backend.database_choices(*keys)
        offered = [key for _, key in choices]
        return [
            *(_card(backend, key) if key in offered else "" for key in keys),
            *(gr.update(visible=key in offered) for key in keys),
            gr.update(choices=choices, value=chosen if chosen in offered else "cod"),
            gr.update(choices=choices, value=[key for key in offered if key in ticked]),
        ]

    listen(
        [opened.change, built.change],
        restore,
        [opened, built, others.ragseg, others.joint],
        [opened_card, built_card, opened_actions, built_actions, others.ragseg, others.joint],
        lane="instant",
    )


def _card(backend: Backend, key: Any) -> Markup:
    label = backend.shelf.label(key)
    samples = markup.join(Markup('<img src="{}" alt="A sample mask">').format(sample) for sample in label.samples)
    caption = markup.note("Masks on photos that were held out of the first fit:" if samples else "")
    return (
        markup.plain_text(label.title, label.text) + caption + Markup('<div class="samples">{}</div>').format(samples)
    )


def _open_one(backend: Backend, key: gr.BrowserState) -> gr.HTML:
    gr.Markdown("### Open someone's database")
    typed = gr.Textbox(label="Hub id", placeholder="owner/repo", max_lines=1, submit_btn="Open")
    browse = gr.Button("Browse the community's databases", size="sm")
    listed = gr.Radio([], show_label=False, visible=False, elem_id="community")
    status, card = widgets.view(elem_id="open-status"), widgets.view(elem_id="opened-card")

    def list_community() -> tuple[str, Any]:
        choices = [
            (f"{found.repo_id} ({found.downloads:,} downloads; licence: {found.license})", found.repo_id)
            for found in list_databases(token=False)
        ]
        none_yet = markup.note("" if choices else "Nobody has shared a database yet. Yours could be the first.")
        return none_yet, gr.update(choices=choices, value=None, visible=bool(choices))

    def open_database(text: str | None, request: gr.Request, signed_in: gr.OAuthToken | None) -> tuple[str, str]:
        return "", visitor_databases.open_from_hub(backend, text or "", hub_token(backend.settings, request, signed_in))

    listen([browse.click], list_community, [], [status, listed], lane="hub", failure=_refusal)
    for trigger, source in ((typed.submit, typed), (listed.input, listed)):
        listen([trigger], open_database, [source], [status, key], lane="hub", failure=_refusal)
    return card


def _build_one(backend: Backend, key: gr.BrowserState) -> gr.HTML:
    gr.Markdown("### Build your own")
    with gr.Row():
        photos = gr.File(label="Photos, or zips", file_count="multiple", height=150, elem_id="build-photos")
        masks = gr.File(label="Masks", file_count="multiple", height=150, elem_id="build-masks")
    widgets.view(
        markup.note(
            "A mask has its photo's name, and is white on the object. Zips with images/ and masks/, and COCO, LabelMe, "
            f"YOLO or VOC exports, go in the first box. Sixty pairs are plenty. At most {LIMITS}, and "
            f"{MAX_UPLOAD_MB} MB a file."
        )
    )
    with gr.Accordion("Annotation options", open=False):
        classes = gr.Textbox(label="Classes that are the object (--classes)", placeholder="All of them", max_lines=1)
        empty = gr.Checkbox(label="A photo without a mask holds nothing (--unannotated-empty)")
        colour = gr.Radio(["white", "black"], label="The object's colour, if the masks look inverted (--foreground)")
    start = gr.Button("Build", variant="primary")
    status, card = widgets.view(elem_id="build-status"), widgets.view(elem_id="built-card")

    def build_database(
        photo_files: list[dict] | None,
        mask_files: list[dict] | None,
        class_names: str | None,
        unannotated_empty: bool,
        foreground: str | None,
        progress: gr.Progress = gr.Progress(),  # noqa: B008
    ) -> tuple[str, str]:
        photo_paths, mask_paths = (
            [backend.storage.uploaded(file["path"]) for file in files or []] for files in (photo_files, mask_files)
        )
        return "", visitor_databases.build_from_uploads(
            backend,
            photo_paths,
            mask_paths,
            lambda stage, done, total: progress((done, total), stage),
            classes=(class_names or "").strip() or None,
            unannotated_empty=bool(unannotated_empty),
            foreground=foreground,
        )

    listen(
        [start.click],
        build_database,
        [photos, masks, classes, empty, colour],
        [status, key],
        lane="builds",
        failure=_refusal,
        trigger_mode="once",
        show_progress="full",
    )
    return card


def _use_buttons(others: OtherTabs, key: gr.BrowserState) -> None:
    def try_it(chosen: str) -> tuple[gr.Tabs, str]:
        return gr.Tabs(selected="ragseg"), chosen

    def compare_it(chosen: str) -> tuple[gr.Tabs, list[str]]:
        return gr.Tabs(selected="joint"), [*BUNDLED_DATABASES, chosen]

    for title, use, control in (("Use it in RAG-SEG", try_it, others.ragseg), ("Compare it", compare_it, others.joint)):
        button = gr.Button(title, size="sm", min_width=0, scale=0)
        listen([button.click], use, [key], [others.tabs, control], lane="instant")


def _publish_it(backend: Backend, key: gr.BrowserState) -> None:
    gr.Markdown("### Publish it under your account")
    widgets.view(markup.note(REVEALS))
    if backend.settings.sign_in:
        gr.LoginButton(size="sm", icon=None)
    with gr.Row():
        name = gr.Textbox(label="Name", placeholder="reef-fish", max_lines=1)
        license = gr.Dropdown(
            list(LICENSES), value=None, label="Licence that your photos allow", allow_custom_value=True
        )
    private = gr.Checkbox(label="Private")
    push, status = gr.Button("Publish"), widgets.view(elem_id="publish-status")

    def publish(
        built: str,
        repo: str | None,
        terms: str | None,
        hidden: bool,
        request: gr.Request,
        signed_in: gr.OAuthToken | None,
    ) -> str:
        token = hub_token(backend.settings, request, signed_in)
        pushed = visitor_databases.publish(backend, built, (repo or "").strip(), terms, bool(hidden), token)
        link = Markup('<a href="{}" target="_blank" rel="noopener">{}</a>').format(pushed.url, pushed.repo)
        return markup.note(Markup("Published as {}.").format(link), "verdict")

    listen(
        [push.click],
        publish,
        [key, name, license, private],
        [status],
        lane="hub",
        failure=markup.problem,
        trigger_mode="once",
    )


def _refusal(message: str) -> tuple[str, Any]:
    return markup.problem(message), gr.skip()
