"""The Learn tab: a guessing game, each method step by step, and a scene that can be made harder."""

from typing import Any

import gradio as gr
import numpy as np
from markupsafe import Markup

from camo_space.errors import CamoSpaceError
from camo_space.imaging import drawing
from camo_space.imaging.photos import load_photo
from camo_space.synthetic import generate_scene
from camo_space.ui import markup, walkthrough, widgets
from camo_space.ui.backend import Backend
from camo_space.ui.events import listen
from camo_space.ui.models import Job
from camo_space.ui.photos import OpenPhoto
from camo_space.ui.widgets import StageValue

METHODS = [("RAG-SEG", "rag-seg"), ("COCUS", "cos")]
# A fingertip, as a share of the picture's longer side.
NEAR_ENOUGH = 0.015
LAB_SIZE = (640, 480)
LAST_SCENE = 99
# The usual bar for "this is the same object".
FOUND_IOU = 0.5


def build(backend: Backend) -> None:
    with gr.Tabs(overflow_behavior="wrap"):
        with gr.Tab("Find it first"):
            _find_it_first(backend)
        with gr.Tab("Step by step"):
            _step_by_step(backend)
        with gr.Tab("Camouflage lab") as lab:
            _lab(backend, lab)


def _find_it_first(backend: Backend) -> None:
    with widgets.stage(guesses=True, elem_id="game") as stage:
        picture = widgets.view(markup.placeholder("Choose a photo or an example above, and look for the animal."))
    again = gr.Button("Hide the answer", size="sm", scale=0, elem_id="again")

    def play(value: dict[str, Any]) -> str:
        visit = StageValue(**value)
        if visit.photo is None:
            return markup.placeholder()
        opened = backend.photo(visit.photo)
        shown, text = opened.preview, "Where is the animal? Click on it, and then you see the model's answer."
        if guess := visit.points(opened.photo):
            # The first tab's job, which is ready for every example.
            result = opened.answer(backend.models, Job("ovcos"))
            shown = drawing.with_prompts(result.overlay_on(shown), opened.photo.size, guess)
            text = _judge(result.outline.owners_at(shown.size), *visit.clicks[0][:2])
        return (
            markup.note(text, "verdict")
            + markup.picture(shown, text, clicks_for="" if guess else visit.photo)
            + markup.note(opened.credit, "credit")
        )

    listen([stage.change], play, [stage], [picture], failure=markup.problem)
    again.click(None, stage, stage, js="(stage) => ({...stage, clicks: []})")


def _judge(owners: np.ndarray, x: float, y: float) -> str:
    rows, columns = np.nonzero(owners)
    if not len(rows):
        return "The model found nothing here. Did you see something that it missed?"
    distance = np.hypot(columns - x * owners.shape[1], rows - y * owners.shape[0]).min()
    if distance <= NEAR_ENOUGH * max(owners.shape):
        return "You and the model agree: your click is on what it outlined."
    return "You and the model disagree. Look closely: which of you is right?"


def _step_by_step(backend: Backend) -> None:
    method = gr.Radio(METHODS, value="rag-seg", label="Method", elem_id="steps-method")
    with widgets.stage(elem_id="steps") as stage:
        steps = widgets.view(markup.placeholder())
    database = gr.Radio(backend.database_choices(), value="cod", label="Inside a database", elem_id="steps-database")

    def explain(value: dict[str, Any], task: str) -> str:
        visit = StageValue(**value)
        if visit.photo is None:
            return markup.placeholder()
        opened = backend.photo(visit.photo)
        walk = walkthrough.rag_seg if task == "rag-seg" else walkthrough.cocus
        return walk(backend.models, opened) + markup.note(opened.credit, "credit")

    def show_scores(key: str) -> Markup:
        return walkthrough.score_histogram(backend.models.retrieval(backend.database(key)).database)

    histogram = widgets.view(show_scores("cod"), elem_id="histogram")
    listen([stage.change, method.change], explain, [stage, method], [steps], failure=markup.problem)
    listen([database.change], show_scores, [database], [histogram], lane="instant", failure=markup.problem)


def _lab(backend: Backend, tab: gr.Tab) -> None:
    outcome = widgets.view(markup.placeholder("Making a scene."), elem_id="lab")
    with gr.Row():
        strength = gr.Slider(
            0,
            100,
            50,
            step=1,
            label="Camouflage strength",
            min_width=280,
            info="At 100 it has the ground's own pattern and no shadow.",
        )
        scene = gr.Slider(
            1, LAST_SCENE, 1, step=1, label="Scene", min_width=280, info="Another ground and another creature."
        )
        method = gr.Radio(METHODS, value="cos", label="Method")

    def experiment(percent: float | None, seed: float | None, task: str) -> str:
        if percent is None or seed is None or not (0 <= percent <= 100 and 1 <= seed <= LAST_SCENE):
            raise CamoSpaceError(f"Give a strength from 0 to 100 and a scene from 1 to {LAST_SCENE}.")
        image, truth = generate_scene(int(seed), camouflage=percent / 100, size=LAB_SIZE)
        result = OpenPhoto(load_photo(image)).answer(backend.models, Job(task))
        overlap = (result.mask & truth).sum() / (result.mask | truth).sum()
        answer = result.overlay()
        drawing.outline(answer, truth, drawing.PAPER)
        state = "finds it" if overlap >= FOUND_IOU else "gets it wrong" if result.found else "gives up"
        figures = [
            markup.figure(image, "The scene", "We drew the creature, so we know the true answer."),
            markup.figure(answer, "The answers", "White is the truth, and the model's is in colour."),
        ]
        text = f"At strength {percent:g} the model {state}: overlap {overlap:.0%}, confidence {result.confidence:.0%}."
        return markup.note(text, "verdict") + markup.figures(figures, "pair")

    inputs: list[Any] = [strength, scene, method]
    listen([tab.select, *(control.change for control in inputs)], experiment, inputs, [outcome], failure=markup.problem)
