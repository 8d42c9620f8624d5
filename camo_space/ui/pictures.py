"""A result and its stages, drawn on a preview of the photo or on the photo itself."""

from markupsafe import Markup
from PIL import Image

from camo_space.imaging import drawing
from camo_space.results import Segmentation
from camo_space.ui import markup
from camo_space.ui.backend import Backend
from camo_space.ui.widgets import StageValue


def coarse_map(result: Segmentation, image: Image.Image) -> Image.Image:
    # A flat frame is called empty before any map is made.
    coarse = result.stages.coarse_map
    return drawing.heat_map(image, result.outline.soft_map if coarse is None else coarse)


def prompts(result: Segmentation, image: Image.Image) -> Image.Image:
    return drawing.with_prompts(image, result.photo.size, result.stages.points, result.stages.boxes_xyxy)


def correctable(backend: Backend, visit: StageValue, result: Segmentation) -> Markup:
    """The result with the visitor's clicks, ready for more of them."""
    opened = backend.photo(visit.photo or "")
    drawn = drawing.with_prompts(result.overlay_on(opened.preview), result.photo.size, visit.points(result.photo) or ())
    verdict = markup.verdict(result)
    advice = "" if result.found else " If you see something, click on it."
    return (
        markup.picture(drawn, verdict, clicks_for=visit.photo or "")
        + markup.note(verdict + advice, "verdict")
        + markup.note(opened.credit, "credit")
    )
