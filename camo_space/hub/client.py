"""The Hub's client. It is imported only once it is needed: it is slow to import, and a small install lacks it."""

import importlib.util
from typing import TYPE_CHECKING, Literal

from camo_space.errors import CamoSpaceError

if TYPE_CHECKING:
    from huggingface_hub import HfApi

# None acts as this machine's user. A visitor's token, or False for an anonymous visitor, never does.
Token = str | Literal[False] | None


def require_client(wanted: object) -> None:
    if importlib.util.find_spec("huggingface_hub") is None:
        raise CamoSpaceError(
            f"{wanted} is not a folder here, and without huggingface_hub nothing can be downloaded. "
            "Check the path, or install all of camo-space."
        )


def hub_client(token: Token) -> "HfApi":
    from huggingface_hub import HfApi

    # The client would take an empty string for a token.
    return HfApi(token=False if token == "" else token, library_name="camo-space")
