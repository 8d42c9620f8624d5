"""Pushing an artifact to the Hub."""

from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import ModelCard

from camo_space.artifacts.cards import LIBRARY, front_matter, kind_tag, render_card
from camo_space.artifacts.catalog import Backbone
from camo_space.artifacts.layout import CARD_FILE
from camo_space.artifacts.licenses import RESEARCH_LICENSE, choose_license, license_metadata
from camo_space.artifacts.manifests import DatabaseManifest, Manifest
from camo_space.artifacts.storage import Artifact, artifact_files
from camo_space.errors import CamoSpaceError
from camo_space.hub.accounts import writer
from camo_space.hub.failures import hub_failures
from camo_space.hub.ids import HubId
from camo_space.hub.pull import Token
from camo_space.hub.repos import Destination
from camo_space.hub.sources import Source, load_artifact
from camo_space.ragseg.building import without_single_patches
from camo_space.ragseg.database import Database
from camo_space.ragseg.faiss_index import index_files


def check_can_push(
    repo_id: str, token: Token = None, *, kind: str | None = None, license: str | None = None, private: bool = False
) -> Destination:
    """Raise now whatever would stop the push after a long build or training. Changes nothing on the Hub."""
    target = HubId.parse(repo_id)
    if target.revision:
        raise CamoSpaceError(f"{target} names a revision, but a push always goes to main. Write {target.repo}.")
    api = writer(target.owner, token)
    if license is not None:
        _check_license_is_known(choose_license(license))
    return Destination.claim(api, target.repo, tag=kind_tag(kind) if kind else LIBRARY, private=private)


def push_artifact(
    folder: Source, repo_id: str, *, license: str | None = None, token: Token = None, private: bool = False
) -> HubId:
    """Push in one commit, and return the id pinned to it. `license` may be left out if the artifact records one."""
    manifest = load_artifact(folder, Manifest).manifest
    license = choose_license(license, manifest.license)
    destination = check_can_push(repo_id, token, kind=manifest.kind, license=license, private=private)
    return push_files(destination, repo_files(folder, destination.repo_id, license=license))


def repo_files(source: Source, repo_id: str, *, license: str | None, tags: Sequence[str] = ()) -> dict[str, bytes]:
    """All that a push sends. It is made anew from the checked artifact, so nothing else in its folder can leave."""
    artifact = load_artifact(source, Manifest)
    _check_backbones_are_public(artifact)
    manifest, tensors, index = artifact.manifest, artifact.tensors, {}
    if isinstance(manifest, DatabaseManifest):
        database = without_single_patches(Database.load(source))
        manifest, tensors, index = database.manifest, database.tensors, index_files(database)
    manifest = manifest.model_copy(update={"license": choose_license(license, manifest.license)})
    return artifact_files(manifest, tensors) | {CARD_FILE: render_card(manifest, repo_id, tags).encode()} | index


def push_files(destination: Destination, files: dict[str, bytes]) -> HubId:
    if destination.head is None:
        with hub_failures(f"create {destination.repo_id}"):
            destination.create()
    return HubId(destination.repo_id, destination.commit(files, "Push the artifact with camo-space"))


def _check_backbones_are_public(artifact: Artifact[Manifest]) -> None:
    for _, part in getattr(artifact.manifest, "design", ()):
        if isinstance(part, Backbone) and part.revision is None and Path(part.repo).exists():
            raise CamoSpaceError(
                f"{artifact.source} was trained on the backbone in the folder {part.repo}, which no one else has. "
                "Upload that backbone, and write its Hub id in the artifact's config.json."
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
