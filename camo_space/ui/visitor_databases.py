"""Opening, building, downloading and publishing a database on a visitor's behalf."""

import os
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

import gradio as gr
from huggingface_hub import get_token

from camo_space.artifacts.cards import describe
from camo_space.artifacts.catalog import DINO_SMALL
from camo_space.artifacts.manifests import DatabaseManifest
from camo_space.authoring.databases import build_database
from camo_space.data.pairs import load_pairs
from camo_space.errors import CamoSpaceError
from camo_space.hub.client import Token, hub_client
from camo_space.hub.failures import hub_failures
from camo_space.hub.ids import HubId
from camo_space.hub.repos import WouldReplaceError
from camo_space.hub.sources import load_artifact
from camo_space.progress import Progress
from camo_space.publishing.artifacts import push_artifact
from camo_space.ragseg.database import Database
from camo_space.ragseg.faiss_index import export_files
from camo_space.ui import markup
from camo_space.ui.backend import Backend
from camo_space.ui.pair_uploads import lay_out
from camo_space.ui.settings import Settings, is_loopback
from camo_space.ui.shelf import Label

# The paper's. A larger query or encoder would hold up every other visitor.
MAX_SHARED_QUERY_SIZE = 784
SAMPLES_SHOWN = 6
CARD_CHARACTERS = 20_000


def hub_token(settings: Settings, request: gr.Request, signed_in: gr.OAuthToken | None) -> Token:
    """The visitor's own token, or none. The machine's login serves only someone who sits at the machine."""
    if signed_in and signed_in.token:
        return signed_in.token
    headers = dict(request.headers)
    proxied = any(name.startswith(("forwarded", "x-forwarded", "x-real-ip")) for name in headers)
    direct = not proxied and is_loopback(urlsplit(f"//{headers.get('host')}").hostname or "")
    return None if settings.personal and direct else False


def open_from_hub(backend: Backend, typed: str, token: Token) -> str:
    """Returns the key to the visitor's own copy. What they type is never taken for a path."""
    source = HubId.parse(typed)
    artifact = load_artifact(source, DatabaseManifest, token=token)
    database = Database.checked(artifact)
    manifest = database.manifest
    if token is not None and (manifest.space.encoder != DINO_SMALL or manifest.query_size > MAX_SHARED_QUERY_SIZE):
        raise CamoSpaceError(
            f"{source} needs {manifest.space.encoder.repo} at {manifest.query_size} px, and a shared page runs only "
            f"{DINO_SMALL.repo} at up to {MAX_SHARED_QUERY_SIZE} px. Use it with camo-space on your own machine."
        )
    text = f"{describe(manifest)}\n\nIts author's card:\n\n{artifact.card[:CARD_CHARACTERS]}"
    key = backend.shelf.put(database, Label(title=str(source), text=text))
    # A new query size takes a while to prepare, which must not happen in the photos' queue.
    backend.models.retrieval(backend.shelf.folder(key)).load()
    return key


def build_from_uploads(
    backend: Backend, photos: Sequence[Path], masks: Sequence[Path], progress: Progress, **settings: str | bool | None
) -> str:
    """Returns the key to the new database."""

    def step(stage: str, done: int, total: int) -> None:
        # A folder in use is not swept, and a photo that is being worked on gets both cores until it is done.
        os.utime(folder)
        with backend.models.turn:
            progress(stage, done, total)

    with tempfile.TemporaryDirectory(dir=backend.storage.private, prefix="build-") as folder:
        uploads = Path(folder, "your upload")
        try:
            step("Checking the pairs", 0, 1)
            lay_out(photos, masks, uploads)
            pairs = load_pairs(uploads, token=False, **settings)  # type: ignore[arg-type]
            build = build_database(pairs, device=backend.models.device, progress=step)
        except CamoSpaceError as error:
            raise CamoSpaceError(_without(folder, str(error))) from error
    label = Label(
        title="Your build",
        text=_without(folder, "\n".join([describe(build.database.manifest), *pairs.notes])),
        samples=[markup.data_address(sample) for sample in build.samples[:SAMPLES_SHOWN]],
    )
    return backend.shelf.put(build.database, label)


def _without(folder: str, text: str) -> str:
    return text.replace(f"{folder}{os.sep}", "")


def write_zip(backend: Backend, key: str) -> Path:
    files = export_files(Database.load(backend.shelf.folder(key)))
    path = backend.storage.download_path("camo-space-database.zip")
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def publish(backend: Backend, key: str, name: str, license: str | None, private: bool, token: Token) -> HubId:
    """Under the visitor's own account, unless `name` has an owner of its own."""
    if token is False or (token is None and not get_token()):
        advice = (
            "Sign in with the button above; your build will still be here."
            if backend.settings.sign_in
            else "Run `hf auth login` in a terminal, and try again."
            if token is None
            else "This page has no sign-in: download the database, and use `camo-space db push`."
        )
        raise CamoSpaceError(f"Publishing needs your own Hugging Face account, and you are signed out. {advice}")
    if not name:
        raise CamoSpaceError("The database needs a name, such as reef-fish.")
    if not (license or "").strip():
        raise CamoSpaceError("Choose a licence that your photos' terms allow.")
    folder = backend.shelf.folder(key)
    if "/" not in name:
        with hub_failures("check who you are"):
            name = f"{hub_client(token).whoami()['name']}/{name}"
    try:
        return push_artifact(folder, name, license=license, token=token, private=private)
    except WouldReplaceError as error:
        raise CamoSpaceError(
            f"{name} already holds another database, or edits that publishing would undo. It was left as it is. "
            "Choose another name, or delete that repo on the Hub first."
        ) from error
