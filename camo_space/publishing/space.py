"""The files of the Space: the page and the package, with pins in place of the bundled artifacts."""

import json
import posixpath
import re
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path
from urllib.parse import unquote, urlsplit

from huggingface_hub import SpaceCard

from camo_space.artifacts.cards import LIBRARY, front_matter
from camo_space.artifacts.layout import CARD_FILE, MAX_BYTES
from camo_space.artifacts.project_files import CARRIED, PACKAGE, PROJECT, WEIGHTS_TERMS
from camo_space.examples import gallery
from camo_space.files import walk_files
from camo_space.hub.bundled import BUNDLED, PINS_FILE
from camo_space.hub.ids import HubId

TOP_FILES = ("LICENSE", WEIGHTS_TERMS, "app.py", "pyproject.toml", "requirements.txt")
TOP_FOLDERS = ("docs", "hub_cards")
# An allow-list, so that a stray file in a checkout is not published.
SOURCE_SUFFIXES = {".py", ".typed", ".css", ".js", ".html", ".json", ".md", ".txt", ".svg", ".ipynb"}

# Code is matched only to be passed over.
_LINK = re.compile(r"```.*?```|`[^`\n]*`|!?\[(?P<text>[^\[\]]*)\]\((?P<target>[^\s()]+)\)", re.DOTALL)
_PUBLISHED_BY = f"{LIBRARY}-published-by-"


def published_tag(owner: str) -> str:
    """Marks what `publish` made, as opposed to a user's own push or a duplicate of someone else's Space."""
    return _PUBLISHED_BY + owner.lower()


def space_files(owner: str, pins: Mapping[str, HubId], private_repos: Collection[str] = ()) -> dict[str, bytes]:
    """All of them are text, so `pip install git+<the Space>` needs no git-lfs."""
    code = walk_files(PACKAGE, skip=lambda folder: folder in (BUNDLED, CARRIED) or folder.name == "__pycache__")
    files = {_in_space(file): file.read_bytes() for file in code if file.suffix in SOURCE_SUFFIXES}
    beside = [file for name in TOP_FOLDERS for file in walk_files(PROJECT / name) if file.suffix in SOURCE_SUFFIXES]
    for file in [*(PROJECT / name for name in TOP_FILES), *beside]:
        files[file.relative_to(PROJECT).as_posix()] = file.read_bytes()
    files[_in_space(PINS_FILE)] = json.dumps({name: str(pin) for name, pin in pins.items()}, indent=2).encode()

    card = SpaceCard((PROJECT / CARD_FILE).read_text("utf-8"))
    settings = card.data.to_dict()
    # If this package was itself installed from a Space, that Space's tag and pins give way to ours.
    settings["tags"] = [*(tag for tag in settings["tags"] if not tag.startswith(_PUBLISHED_BY)), published_tag(owner)]
    # The page's answers come from the weights, so the code's licence alone would promise too much.
    settings |= {"license": "other", "license_name": "apache-2.0-code-and-non-commercial-weights"}
    settings["license_link"] = WEIGHTS_TERMS
    settings["models"] = [pin.repo for pin in pins.values()]
    names = ",".join(MAX_BYTES)
    backbones = [entry for entry in settings["preload_from_hub"] if names not in entry]
    # A Space cannot preload a private repo.
    artifacts = [f"{pin.repo} {names} {pin.revision}" for pin in pins.values() if pin.repo not in private_repos]
    settings["preload_from_hub"] = backbones + artifacts
    files[CARD_FILE] = (front_matter(settings) + card.text).encode()
    return files | {page: _without_dead_links(page, files) for page in files if page.endswith(".md")}


def _without_dead_links(page: str, files: Mapping[str, bytes]) -> bytes:
    """A link to what only a checkout has, such as the tests, becomes its text."""

    def checked(link: re.Match[str]) -> str:
        address = urlsplit(link["target"] or "")
        if address.scheme or not address.path:
            return link[0]
        target = posixpath.normpath(posixpath.join(posixpath.dirname(page), unquote(address.path)))
        return link[0] if any(f"{path}/".startswith(f"{target}/") for path in files) else link["text"]

    return _LINK.sub(checked, files[page].decode()).encode()


def example_files() -> dict[str, bytes]:
    """The credited photos, fetched from their addresses."""
    with tempfile.TemporaryDirectory() as folder:
        return {
            f"{gallery.SPACE_FOLDER}/{file.name}": file.read_bytes() for file in gallery.fetch_gallery(Path(folder))
        }


def stale_files(present: Collection[str], files: Collection[str]) -> list[str]:
    """What an earlier version put in the Space. Whatever its owner added outside our folders stays."""
    return [path for path in present if path.partition("/")[0] in (PACKAGE.name, *TOP_FOLDERS) and path not in files]


def _in_space(file: Path) -> str:
    return file.relative_to(PACKAGE.parent).as_posix()
