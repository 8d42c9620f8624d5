"""Fetching a backbone's files, and keeping one loaded copy of each."""

import contextlib
import functools
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from huggingface_hub import snapshot_download
from huggingface_hub.errors import DryRunError, HFValidationError, LocalEntryNotFoundError, RevisionResolutionError

from camo_space.backbones.catalog import BACKBONE_FILES, KNOWN, Backbone
from camo_space.errors import CamoSpaceError

Arguments = ParamSpec("Arguments")
Loaded = TypeVar("Loaded")

MAX_BYTES = 12 * 10**9

# transformers builds a model under process-wide switches, so only one thread may load at a time.
_loading = threading.RLock()


def shared(load: Callable[Arguments, Loaded]) -> Callable[Arguments, Loaded]:
    """Load once for each set of arguments, however many threads ask."""
    loaded: dict[object, Loaded] = {}

    @functools.wraps(load)
    def get(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Loaded:
        key = (args, tuple(kwargs.items()))
        if key not in loaded:
            with _loading:
                if key not in loaded:
                    loaded[key] = load(*args, **kwargs)
        return loaded[key]

    return get


def fetch(backbone: Backbone) -> Path:
    """The backbone's folder, downloaded with a progress bar on first use."""
    if backbone.revision is None and Path(backbone.repo).is_dir():
        return Path(backbone.repo)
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


def load_pretrained(model_class: Any, backbone: Backbone) -> Any:
    """A fresh, frozen transformers model."""
    from transformers.utils import logging

    folder = fetch(backbone)
    with _loading:
        # SAM 2.1's checkpoints declare the video model, which draws a harmless warning and a load report.
        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()
        hook = logging.set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **{**kwargs, "disable": True}))
        try:
            return model_class.from_pretrained(folder, use_safetensors=True).eval().requires_grad_(False)
        finally:
            logging.set_verbosity(verbosity)
            logging.set_tqdm_hook(hook)
