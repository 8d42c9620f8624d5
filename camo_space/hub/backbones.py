"""Fetching a pretrained network's files."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from camo_space.artifacts.catalog import BACKBONE_FILES, KNOWN, SIGLIP, Backbone
from camo_space.errors import CamoSpaceError
from camo_space.hub.client import require_client
from camo_space.progress import tell

MAX_BYTES = 12 * 10**9


def fetch(backbone: Backbone) -> Path:
    """The backbone's folder, downloaded with a progress bar on first use."""
    if backbone.revision is None and Path(backbone.repo).is_dir():
        return Path(backbone.repo)
    require_client(backbone.repo)
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError

    from camo_space.hub.failures import hub_failures

    download: Callable[..., Any] = functools.partial(
        snapshot_download, backbone.repo, revision=backbone.revision, allow_patterns=BACKBONE_FILES
    )
    # Asking the cache first spares every later start a progress bar.
    with contextlib.suppress(LocalEntryNotFoundError, HFValidationError):
        if _is_whole(backbone, folder := Path(download(local_files_only=True))):
            return folder
    # The client draws its bars only on a terminal.
    tell(f"Downloading the model {backbone.repo}. This happens once; after that it works offline.")
    with hub_failures(f"download the model {backbone.repo}"):
        # Someone else's artifact can name any repo, so see the size of one that we do not know before fetching it.
        if backbone not in KNOWN and sum(file.file_size or 0 for file in download(dry_run=True)) > MAX_BYTES:
            raise CamoSpaceError(
                f"The model {backbone.repo} is over {MAX_BYTES // 10**9} GB. "
                "If you trust it, fetch it with `hf download`."
            )
        folder = Path(download())
    if not _is_whole(backbone, folder):
        raise CamoSpaceError(
            f"Could not download the model {backbone.repo} whole: the Hub is unreachable, or the repo has no "
            "safetensors weights. Check the internet connection and the name."
        )
    return folder


def _is_whole(backbone: Backbone, folder: Path) -> bool:
    """The client knows what is missing from its own snapshots, but not from files that were fetched one by one."""
    tokenizer = ["tokenizer.json", "tokenizer_config.json"] if backbone == SIGLIP else []
    needed = [["config.json", "open_clip_config.json"], ["*.safetensors"], *([name] for name in tokenizer)]
    return all(any(file.exists() for pattern in either for file in folder.glob(pattern)) for either in needed)
