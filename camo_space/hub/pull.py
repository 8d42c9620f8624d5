"""Downloading an artifact from the Hub."""

import contextlib
import logging
import re
import tempfile
from pathlib import Path

from camo_space.artifacts.layout import MANIFEST_FILE, MAX_BYTES, TENSORS_FILE, check_sizes
from camo_space.artifacts.storage import Artifact, DamagedError, M, read_artifact
from camo_space.hub.client import Token, hub_client, require_client
from camo_space.hub.ids import HubId

logger = logging.getLogger(__name__)


def pull(source: HubId, name: str, kind: type[M], token: Token) -> Artifact[M]:
    """All its files are of one commit. `name` is what the user called it."""
    require_client(source)
    from camo_space.hub.failures import HUB_ERRORS, hub_failures, is_outage

    if token is not None:
        # The machine's cache answers without asking who wants to know, so visitors neither read nor fill it.
        with (
            tempfile.TemporaryDirectory(prefix="camo-space-pull-") as cache,
            hub_failures(f"get {source} from the Hub"),
        ):
            return _download(source, name, kind, token, cache=cache)

    cached = _cached(source)
    if cached and re.fullmatch("[0-9a-f]{40}", source.revision or ""):
        with contextlib.suppress(DamagedError):
            return read_artifact(cached, name, kind)
    with hub_failures(f"get {source} from the Hub"):
        try:
            try:
                artifact = _download(source, name, kind, None)
            except DamagedError:
                artifact = _download(source, name, kind, None, afresh=True)
        except HUB_ERRORS as error:
            if cached is None or not is_outage(error):
                raise
            logger.warning("The Hub did not answer, so the cached copy of %s is used.", source)
            return read_artifact(cached, name, kind)
    # Only now does the branch's name lead to this commit offline: a damaged update leaves the good copy in use.
    with contextlib.suppress(*HUB_ERRORS):
        hub_client(None).resolve_revision(source.repo, revision=source.revision)
    return artifact


def _cached(source: HubId) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    files = [
        try_to_load_from_cache(source.repo, name, revision=source.revision) for name in (MANIFEST_FILE, TENSORS_FILE)
    ]
    return Path(str(files[0])).parent.resolve() if all(isinstance(file, str) for file in files) else None


def _download(
    source: HubId, name: str, kind: type[M], token: Token, *, cache: str | None = None, afresh: bool = False
) -> Artifact[M]:
    from huggingface_hub import constants

    api = hub_client(token)
    info = api.model_info(
        source.repo, revision=source.revision, files_metadata=True, timeout=constants.DEFAULT_REQUEST_TIMEOUT
    )
    listed = {file.rfilename: file for file in info.siblings or []}
    check_sizes(str(source), {path: file.size for path, file in listed.items()})
    # The tensors come last, so a cache that holds them holds everything.
    for path in sorted(MAX_BYTES.keys() & listed.keys(), key=TENSORS_FILE.__eq__):
        file = api.hf_hub_download(source.repo, path, revision=info.sha, cache_dir=cache, force_download=afresh)
    artifact = read_artifact(Path(file).parent, name, kind)
    # Format 1 has no checksum of its own, but the Hub keeps one.
    if (stored := listed[TENSORS_FILE].lfs) and stored.sha256 != artifact.digest:
        raise DamagedError(f"{name} was damaged on its way from the Hub. Try again.")
    return artifact
