"""Fetching a pretrained network's files."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from camo_space.artifacts.catalog import BACKBONE_FILES, KNOWN, Backbone
from camo_space.errors import CamoSpaceError
from camo_space.hub.client import require_client

MAX_BYTES = 12 * 10**9


def fetch(backbone: Backbone) -> Path:
    """The backbone's folder, downloaded with a progress bar on first use."""
    if backbone.revision is None and Path(backbone.repo).is_dir():
        return Path(backbone.repo)
    require_client(backbone.repo)
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import DryRunError, HFValidationError, LocalEntryNotFoundError, RevisionResolutionError

    download: Callable[..., Any] = functools.partial(
        snapshot_download, backbone.repo, revision=backbone.revision, allow_patterns=BACKBONE_FILES
    )
    # Asking the cache first spares every later start a progress bar.
    with contextlib.suppress(LocalEntryNotFoundError, HFValidationError):
        return Path(download(local_files_only=True))
    try:
        # Someone else's artifact can name any repo, so see the size of one that we do not know before fetching it.
        if backbone not in KNOWN and sum(file.file_size or 0 for file in download(dry_run=True)) > MAX_BYTES:
            raise CamoSpaceError(
                f"The model {backbone.repo} is over {MAX_BYTES // 10**9} GB. "
                "If you trust it, fetch it with `hf download`."
            )
        return Path(download())
    except (OSError, DryRunError, HFValidationError, RevisionResolutionError) as error:
        raise CamoSpaceError(
            f"The model {backbone.repo} is not on this machine and could not be downloaded ({type(error).__name__}). "
            "Check its name and connect to the internet once; after that it works offline."
        ) from error
