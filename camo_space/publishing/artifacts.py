"""Pushing an artifact to the Hub."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from huggingface_hub import ModelCard

from camo_space.artifacts.cards import LIBRARY, front_matter, kind_tag, render_card
from camo_space.artifacts.catalog import Backbone
from camo_space.artifacts.layout import CARD_FILE, MANIFEST_FILE, MAX_BYTES, TENSORS_FILE, TERMS_FILE
from camo_space.artifacts.licenses import RESEARCH_LICENSE, choose_license, join_terms, license_metadata, licenses_in
from camo_space.artifacts.manifests import DatabaseManifest, Manifest
from camo_space.artifacts.storage import SETTINGS_CHECKSUM, Artifact, DamagedError, artifact_files, tensors_digest
from camo_space.errors import CamoSpaceError
from camo_space.hub.accounts import writer
from camo_space.hub.client import Token
from camo_space.hub.failures import hub_failures
from camo_space.hub.ids import HubId
from camo_space.hub.repos import Destination, WouldReplaceError
from camo_space.hub.sources import Source, load_artifact, unambiguous
from camo_space.progress import tell
from camo_space.ragseg.building import without_single_patches
from camo_space.ragseg.database import Database
from camo_space.ragseg.faiss_index import INDEX_FILE, INDEX_NOTES_FILE, index_files

PUSHED_FILES = (*MAX_BYTES, TERMS_FILE, INDEX_FILE, INDEX_NOTES_FILE)


def check_can_push(
    repo_id: str,
    token: Token = None,
    *,
    kind: str | None = None,
    license: str | None = None,
    private: bool = False,
    replace: bool = False,
) -> Destination:
    """Raise now whatever would stop the push of a new artifact after a long build or training. Changes nothing."""
    destination = _claim(repo_id, token, kind, license and choose_license(license), private)
    if not replace:
        _check_holds_no_artifact(destination)
        destination.check_keeps_edits(PUSHED_FILES)
    return destination


def push_artifact(
    folder: Source,
    repo_id: str,
    *,
    license: str | None = None,
    token: Token = None,
    private: bool = False,
    replace: bool = False,
) -> HubId:
    """Push in one commit, and return the id pinned to it. `license` may be left out if the artifact has terms.

    Without `replace`, raises `WouldReplaceError` rather than replace another artifact or what was edited on the Hub.
    """
    artifact = load_artifact(unambiguous(folder), Manifest)
    terms = choose_license(license, artifact.manifest.license)
    _check_backbones_are_public(artifact)
    destination = _claim(repo_id, token, artifact.manifest.kind, license, private)
    held = None if replace else _held(destination)
    if held and not license:
        # The folder does not record what an earlier push stated, and silence must not loosen that.
        terms = choose_license(None, join_terms(held.manifest.license, terms))
    artifact = _as_shared(artifact, terms)
    if not replace:
        if not (held and _succeeds(artifact, held)):
            _check_holds_no_artifact(destination)
        if is_settled(destination, artifact):
            return HubId(destination.repo_id, destination.head)
    pin = push_files(destination, repo_files(artifact, destination.repo_id))
    tell(f"{pin.repo} is {'private' if destination.private else 'public'}. Its terms: {terms}.")
    return pin


def is_settled(destination: Destination, artifact: Artifact[Manifest]) -> bool:
    """Whether a push could only undo edits, so that none is needed. One that would also lose them is refused."""
    held = _held(destination) if destination.edited.intersection(PUSHED_FILES) else None
    if held and (held.digest, held.manifest) == (artifact.digest, artifact.manifest):
        return True
    destination.check_keeps_edits(PUSHED_FILES)
    return False


def repo_files(artifact: Artifact[Manifest], repo_id: str, *, tags: Sequence[str] = ()) -> dict[str, bytes]:
    """All that a push sends. It is made anew from the checked artifact, so nothing else in its folder can leave."""
    manifest = artifact.manifest
    files = artifact_files(manifest, artifact.tensors) | {CARD_FILE: render_card(manifest, repo_id, tags).encode()}
    if isinstance(manifest, DatabaseManifest):
        files |= index_files(Database.checked(cast(Artifact[DatabaseManifest], artifact)))
    return files


def push_files(destination: Destination, files: dict[str, bytes]) -> HubId:
    if destination.head is None:
        with hub_failures(f"create {destination.repo_id}"):
            destination.create()
    return HubId(destination.repo_id, destination.commit(files))


def _claim(repo_id: str, token: Token, kind: str | None, license: str | None, private: bool) -> Destination:
    target = HubId.parse(repo_id)
    if target.revision:
        raise CamoSpaceError(f"{target} names a revision, but a push always goes to main. Write {target.repo}.")
    api = writer(target.owner, token)
    for stated in licenses_in(license):
        _check_license_is_known(stated)
    return Destination.claim(api, target.repo, tag=kind_tag(kind) if kind else LIBRARY, private=private)


def _as_shared(artifact: Artifact[Manifest], terms: str) -> Artifact[Manifest]:
    manifest, tensors = artifact.manifest, artifact.tensors
    if isinstance(manifest, DatabaseManifest):
        database = without_single_patches(Database.checked(cast(Artifact[DatabaseManifest], artifact)))
        if database.manifest != manifest:
            tell("Its single patches are averaged away in what is pushed, so that copy's masks differ a little.")
        manifest, tensors = database.manifest, database.tensors
    return Artifact(manifest.model_copy(update={"license": terms}), tensors, artifact.source, tensors_digest(tensors))


def _held(destination: Destination) -> Artifact[Manifest] | None:
    """The artifact that is there, unless it is damaged or incomplete."""
    if not {MANIFEST_FILE, TENSORS_FILE} <= destination.files:
        return None
    with contextlib.suppress(DamagedError):
        token = cast(Token, destination.api.token)
        return load_artifact(HubId(destination.repo_id, destination.head), Manifest, token=token)
    return None


def _succeeds(artifact: Artifact[Manifest], held: Artifact[Manifest]) -> bool:
    return held.fingerprint == artifact.fingerprint or held.digest in getattr(artifact.manifest, "ancestors", ())


def _check_holds_no_artifact(destination: Destination) -> None:
    if TENSORS_FILE in destination.files:
        raise WouldReplaceError(
            f"{destination.repo_id} holds another artifact, and the new one did not grow from it. "
            "It was left as it is: use another name, or add --replace."
        )


def _check_backbones_are_public(artifact: Artifact[Manifest]) -> None:
    for _, part in getattr(artifact.manifest, "design", ()):
        if isinstance(part, Backbone) and part.revision is None and Path(part.repo).exists():
            raise CamoSpaceError(
                f"{artifact.source} was trained on the backbone in the folder {part.repo}, which no one else has. "
                f"Upload that backbone, write its Hub id in the artifact's {MANIFEST_FILE}, and delete the line "
                f'"{SETTINGS_CHECKSUM}" there.'
            )


def _check_license_is_known(license: str) -> None:
    try:
        with hub_failures("check the licence"):
            ModelCard(front_matter(license_metadata(license))).validate()
    except ValueError as error:
        raise CamoSpaceError(
            f"The Hub does not know the licence {license}. Give one of its ids, such as cc-by-4.0, cc-by-nc-4.0 or "
            f"other; or {RESEARCH_LICENSE}."
        ) from error
