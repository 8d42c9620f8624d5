"""The licence that an artifact is shared under."""

import re

from camo_space.errors import CamoSpaceError

# The terms of whatever is made from COD10K, CAMO or DUTS, the bundled artifacts included. The Hub has no id for them.
RESEARCH_LICENSE = "non-commercial-research"


def choose_license(stated: str | None, inherited: str | None = None) -> str:
    """The id for a push: the one stated now, else the one that the artifact records."""
    chosen = "-".join((stated or inherited or "").lower().split())
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{1,60}", chosen):
        came = f"{chosen!r:.80} is not a licence id" if chosen else "No licence was stated (--license)"
        raise CamoSpaceError(
            f"{came}. Give one that your photos' terms allow, such as cc-by-4.0, cc-by-nc-4.0 or {RESEARCH_LICENSE}."
        )
    if is_research_only(inherited) and chosen != RESEARCH_LICENSE and not chosen.startswith("cc-by-nc"):
        raise CamoSpaceError(
            f"This was made from data for non-commercial research and teaching, so it cannot be shared as {chosen}. "
            f"State the licence {RESEARCH_LICENSE}."
        )
    return chosen


def license_metadata(license: str | None) -> dict[str, str]:
    """A card's front-matter fields."""
    if license == RESEARCH_LICENSE:
        return {"license": "other", "license_name": license}
    return {"license": license} if license else {}


def is_research_only(license: str | None) -> bool:
    # A merged database lists the licences of all its parts.
    return RESEARCH_LICENSE in (license or "").split()
