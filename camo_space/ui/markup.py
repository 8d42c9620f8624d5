"""The page's pieces of HTML. `Markup.format` escapes its arguments, so a visitor's text stays text."""

import base64
import io
import itertools
from collections.abc import Iterable, Mapping

from markupsafe import Markup
from PIL import Image

from camo_space.results import FoundObject, Segmentation

JPEG_QUALITY = 80
TOP_NAMES = 5
CHOOSE_A_PHOTO = "Choose a photo or an example above. The answer appears here."


def data_address(image: Image.Image) -> str:
    """A preview travels inside the answer, which spares a file on the server and a second request."""
    encoded = io.BytesIO()
    # Subsampled colour would wash out the thin outlines.
    image.save(encoded, "JPEG", quality=JPEG_QUALITY, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"


def join(pieces: Iterable[str]) -> Markup:
    return Markup().join(pieces)


def note(text: str, kind: str = "") -> Markup:
    return Markup('<p class="note {}">{}</p>').format(kind, text) if text else Markup()


def placeholder(text: str = CHOOSE_A_PHOTO) -> Markup:
    return Markup('<p class="placeholder">{}</p>').format(text)


def problem(text: str) -> Markup:
    return Markup('<p class="problem" role="alert">{}</p>').format(text)


def plain_text(title: str, text: str) -> Markup:
    return Markup("<h3>{}</h3><pre class='plain'>{}</pre>").format(title, text)


def picture(image: Image.Image, description: str, *, clicks_for: str = "") -> Markup:
    """The main picture. It takes clicks while `clicks_for` names the current photo."""
    return Markup(
        '<img class="picture" src="{}" alt="{}" data-photo="{}" style="--shape: {:.4f}" draggable="false">'
    ).format(data_address(image), description, clicks_for, image.width / image.height)


def figure(content: Image.Image | Markup, title: str, text: str = "") -> Markup:
    shown = picture(content, title) if isinstance(content, Image.Image) else content
    return Markup("<figure>{}<figcaption><b>{}</b> {}</figcaption></figure>").format(shown, title, text)


def figures(pieces: Iterable[Markup], kind: str = "") -> Markup:
    return Markup('<div class="figures {}">{}</div>').format(kind, join(pieces))


def best_names(scores: Mapping[str, float] | None) -> dict[str, float]:
    return dict(itertools.islice((scores or {}).items(), TOP_NAMES))


def name_bars(found: FoundObject) -> Markup:
    """The shares of names that do not fit would still add up to 100%, so those are listed without them."""
    names = best_names(found.scores)
    if not found.label_fits:
        guesses = Markup(", ").join(map(Markup("<bdi>{}</bdi>").format, names))
        return note(
            Markup("None of the names fits, so it stays unnamed. Nearest guesses: {}.").format(guesses), "doubt"
        )
    row = Markup('<li style="--share: {1:.1%}"><bdi>{0}</bdi><span>{1:.0%}</span></li>')
    return Markup('<ol class="bars">{}</ol>').format(join(itertools.starmap(row.format, names.items())))


def verdict(result: Segmentation) -> str:
    if not result.found:
        return f"Nothing found (confidence {result.confidence:.0%})."
    count = len(result.objects)
    return f"Found {count} object{'s' * (count > 1)} (confidence {result.confidence:.0%})."
