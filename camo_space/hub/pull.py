"""Downloading an artifact's files from the Hub."""

import contextlib
import logging
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from camo_space.artifacts.layout import MANIFEST_FILE, MAX_BYTES, TENSORS_FILE, check_sizes
from camo_space.hub.client import Token, hub_client, require_client
from camo_space.hub.ids import HubId

if TYPE_CHECKING:
    from huggingface_hub import HfApi

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def pulled(source: HubId, token: Token) -> Iterator[Path]:
    """A folder with the artifact's files, all of one commit, for the length of the block."""
    require_client(source)
    from camo_space.hub.failures import HUB_ERRORS, hub_failures, is_outage

    if token is not None:
        # The machine's cache answers without asking who wants to know, so visitors neither read nor fill it.
        with tempfile.TemporaryDirectory(prefix="camo-space-pull-") as private_cache:
            with hub_failures(f"get {source} from the Hub"):
                folder = _download(source, hub_client(token), private_cache)
            yield folder
        return

    api = hub_client(None)
    cached = _cached(source)
    if cached and re.fullmatch("[0-9a-f]{40}", source.revision or ""):
        yield cached
        return
    with hub_failures(f"get {source} from the Hub"):
        try:
            folder = _download(source, api, None)
        except HUB_ERRORS as error:
            if cached is None or not is_outage(error):
                raise
            logger.warning("The Hub did not answer, so the cached copy of %s is used.", source)
            folder = cached
    yield folder
    if folder != cached:
        # Only now does the branch's name lead to this commit offline: a damaged update leaves the good copy in use.
        with contextlib.suppress(*HUB_ERRORS):
            api.resolve_revision(source.repo, revision=source.revision)


def _cached(source: HubId) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    files = [
        try_to_load_from_cache(source.repo, name, revision=source.revision) for name in (MANIFEST_FILE, TENSORS_FILE)
    ]
    return Path(str(files[0])).parent.resolve() if all(isinstance(file, str) for file in files) else None


def _download(source: HubId, api: "HfApi", cache: str | None) -> Path:
    from huggingface_hub import constants

    info = api.model_info(
        source.repo, revision=source.revision, files_metadata=True, timeout=constants.DEFAULT_REQUEST_TIMEOUT
    )
    sizes = {file.rfilename: file.size for file in info.siblings or []}
    check_sizes(str(source), sizes)
    # The tensors come last, so a cache that holds them holds everything.
    names = sorted(MAX_BYTES.keys() & sizes.keys(), key=TENSORS_FILE.__eq__)
    files = [api.hf_hub_download(source.repo, name, revision=info.sha, cache_dir=cache) for name in names]
    return Path(files[0]).parent
