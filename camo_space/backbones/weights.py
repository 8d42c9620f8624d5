"""Fetching a backbone's files, and keeping one loaded copy of each."""

from typing import Any

from camo_space.artifacts.catalog import Backbone
from camo_space.concurrency import loading
from camo_space.hub.backbones import fetch


def load_pretrained(model_class: Any, backbone: Backbone) -> Any:
    """A fresh, frozen transformers model."""
    from transformers.utils import logging

    folder = fetch(backbone)
    with loading:
        # SAM 2.1's checkpoints declare the video model, which draws a harmless warning and a load report.
        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()
        hook = logging.set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **{**kwargs, "disable": True}))
        try:
            return model_class.from_pretrained(folder, use_safetensors=True).eval().requires_grad_(False)
        finally:
            logging.set_verbosity(verbosity)
            logging.set_tqdm_hook(hook)
