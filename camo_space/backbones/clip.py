"""What a CLIP model needs beside its towers: its sizes, and the way from sentences to token embeddings."""

import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from camo_space.artifacts.catalog import Backbone
from camo_space.runtime.converted import Converted


@dataclass(frozen=True)
class ClipFacts:
    size: int
    """Of the photo, in pixels."""
    width: int
    """Of an embedding."""
    depth: int
    """The blocks of the shallower tower."""
    logit_scale: float


class ClipFiles:
    """Each file is made from the model, and read, only when it is first needed."""

    def __init__(self, backbone: Backbone) -> None:
        self.facts_file, self.tokenizer_file, self.table_file = (
            Converted(f"{backbone}/{part}", functools.partial(_write, backbone, part), (backbone,), suffix)
            for part, suffix in (("facts", ".json"), ("tokenizer", ".json"), ("table", ".npy"))
        )

    @functools.cached_property
    def facts(self) -> ClipFacts:
        return ClipFacts(**json.loads(self.facts_file.path().read_bytes()))

    def embed(self, sentences: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Token ids (N x context), and their rows of the token table (N x context x width)."""
        ids = np.array([encoding.ids for encoding in self._tokenizer.encode_batch(list(sentences))])
        # SigLIP's table has 256,000 rows. It is mapped for each call, so that none stays in memory.
        return ids, np.load(self._table, mmap_mode="r")[ids].astype(np.float32)

    @functools.cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        return Tokenizer.from_buffer(self.tokenizer_file.path().read_bytes())

    @functools.cached_property
    def _table(self) -> Path:
        return self.table_file.path()


def _write(backbone: Backbone, part: str, path: Path) -> None:
    from camo_space.backbones.modules.clip import load_clip

    clip = load_clip(backbone, "cpu")
    with path.open("wb") as file:
        if part == "table":
            np.save(file, clip.model.text.token_embedding.weight.half().numpy())
        elif part == "tokenizer":
            file.write(clip.tokenizer.to_str().encode())
        else:
            file.write(json.dumps(vars(ClipFacts(clip.vision.size, clip.width, clip.depth, clip.logit_scale))).encode())
