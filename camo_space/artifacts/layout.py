"""The files of an artifact, and how large each may be."""

from collections.abc import Mapping

from camo_space.errors import CamoSpaceError

# The Hub counts a repo's downloads on a file of this name.
MANIFEST_FILE = "config.json"
TENSORS_FILE = "tensors.safetensors"
CARD_FILE = "README.md"
TERMS_FILE = "LICENSE"

# All that is ever read. Ten times the largest artifact that our own recipes make.
MAX_BYTES = {MANIFEST_FILE: 2_000_000, TENSORS_FILE: 300_000_000, CARD_FILE: 1_000_000}


def check_sizes(source: str, sizes: Mapping[str, int | None]) -> None:
    """Judge an artifact by its files' names and sizes, before any of them is read or downloaded."""
    for name in (MANIFEST_FILE, TENSORS_FILE):
        if name not in sizes:
            raise CamoSpaceError(
                f"{source} is not a camo-space artifact: it has no {name}. "
                "Give what `camo-space db build` or a training script wrote."
            )
    for name, limit in MAX_BYTES.items():
        size = sizes.get(name, 0)
        if size is None or size > limit:
            found = "of unknown size" if size is None else f"{size / 1e6:,.1f} MB"
            raise CamoSpaceError(
                f"{source} is refused: its {name} is {found}, and the limit is {limit / 1e6:.0f} MB. Use a smaller one."
            )
