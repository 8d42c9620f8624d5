"""Listeners as this page wants them: private, in a bounded queue, and failing with a plain sentence."""

import functools
import html
import logging
from collections.abc import Callable, Sequence
from typing import Any, Literal

import gradio as gr

from camo_space.errors import CamoSpaceError

Lane = Literal["models", "api", "names", "accurate", "builds", "hub", "instant"]
# Photos take turns, which is as fast as sharing two cores and gives each visitor a position in the queue.
# The API, long vocabularies, `accurate`, builds and the Hub have lanes of their own, so that none holds up a photo.
WIDTHS: dict[Lane, int | None] = {
    "models": 1,
    "api": 1,
    "names": 2,
    "accurate": 2,
    "builds": 1,
    "hub": 2,
    "instant": None,
}
UNEXPECTED = "Something went wrong on the server. Try again, or try another file."

logger = logging.getLogger(__name__)


def listen(
    triggers: Sequence[Any],
    handler: Callable[..., Any],
    inputs: Sequence[Any] = (),
    outputs: Sequence[Any] = (),
    *,
    lane: Lane = "models",
    failure: Callable[[str], Any] | None = None,
    **details: Any,
) -> Any:
    """Run `handler` on the browser's own values. While it runs, only the latest further trigger is kept.

    `failure` turns an error's message into the outputs; without it the message is shown as a toast.
    """

    @functools.wraps(handler)
    def guarded(*values: Any) -> Any:
        try:
            return handler(*values)
        except gr.Error:
            raise
        except CamoSpaceError as error:
            message = str(error)
        except Exception:
            logger.exception("%s failed", handler.__name__)
            message = UNEXPECTED
        if failure is None:
            raise gr.Error(html.escape(message, quote=False), duration=20, print_exception=False)
        return failure(message)

    defaults: dict[str, Any] = {
        "api_visibility": "private",
        # Gradio would check each value in a thread of its own; the library checks them anyway.
        "preprocess": False,
        "trigger_mode": "always_last",
        "queue": lane != "instant",
        "concurrency_id": lane,
        "concurrency_limit": WIDTHS[lane],
        "show_progress": "hidden" if lane == "instant" else "minimal",
        "show_progress_on": list(outputs[:1]),
    }
    return gr.on(list(triggers), guarded, list(inputs), list(outputs), **defaults | details)
