"""An artifact's terms: its own licence and those of all that it was made from, as "a and b". None is dropped."""

import re

from camo_space.errors import CamoSpaceError

# The terms of whatever is made from COD10K, CAMO or DUTS, the bundled artifacts included. The Hub has no id for them.
RESEARCH_LICENSE = "non-commercial-research"

_ASK_NOTHING = {"cc0-1.0", "pddl", "unlicense"}
_ASK_CREDIT = {"mit", "apache-2.0", "bsd-2-clause", "bsd-3-clause", "odc-by"}


def licenses_in(terms: str | None) -> list[str]:
    """Each licence once, spelled as an id: "CC BY 4.0" is cc-by-4.0."""
    parts = re.split(r"\sand\s", (terms or "").lower())
    return list(dict.fromkeys("-".join(part.split()) for part in parts if part.strip()))


def join_terms(*terms: str | None) -> str | None:
    """The terms of an artifact that is made from others."""
    return " and ".join(dict.fromkeys(license for part in terms for license in licenses_in(part))) or None


def choose_license(stated: str | None, inherited: str | None = None) -> str:
    """The inherited terms with the licence that is stated now, which must not promise more than they allow."""
    chosen, added = join_terms(inherited, stated), licenses_in(stated)
    odd = [license for license in added if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{1,60}", license)]
    if odd or chosen is None:
        came = f"{odd[0]!r:.80} is not a licence id" if odd else "No licence was stated (--license)"
        raise CamoSpaceError(
            f"{came}. Give one that your photos' terms allow, such as cc-by-4.0, cc-by-nc-4.0 or {RESEARCH_LICENSE}."
        )
    if added and not _conditions(inherited) <= _conditions(stated):
        raise CamoSpaceError(
            f"This comes under the terms {join_terms(inherited)!r}, so it cannot be shared as {join_terms(stated)}. "
            "State no licence, and it is shared under the terms that it has."
        )
    return chosen


def license_metadata(terms: str | None) -> dict[str, str]:
    """A card's front-matter fields. Several ids there would read as a choice, so the terms' file lists them."""
    licenses = licenses_in(terms)
    if len(licenses) > 1 or licenses == [RESEARCH_LICENSE]:
        name = "several-licences" if len(licenses) > 1 else RESEARCH_LICENSE
        return {"license": "other", "license_name": name, "license_link": "LICENSE"}
    return {"license": licenses[0]} if licenses else {}


def _conditions(terms: str | None) -> set[str]:
    """In Creative Commons' words. Of any other licence we know only that it is its own condition."""
    conditions: set[str] = set()
    for license in set(licenses_in(terms)) - _ASK_NOTHING:
        if commons := re.fullmatch(r"cc-(by(?:-nc|-sa|-nd)*)(?:-[\d.]+)?", license):
            conditions.update(commons[1].split("-"))
        else:
            conditions |= {"by", "nc"} if license == RESEARCH_LICENSE else {"by" if license in _ASK_CREDIT else license}
    return conditions
