import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from camo_space import CamoSpaceError
from camo_space.artifacts.licenses import RESEARCH_LICENSE, choose_license, join_terms, license_metadata, licenses_in

NC, SA = "cc-by-nc-4.0", "cc-by-sa-4.0"


@pytest.mark.parametrize(
    ("stated", "inherited", "terms"),
    [
        (" CC BY 4.0 ", None, "cc-by-4.0"),
        (None, "mit", "mit"),
        ("gpl-3.0", "gpl-3.0", "gpl-3.0"),
        (NC, "cc0-1.0", f"cc0-1.0 and {NC}"),
        (NC, RESEARCH_LICENSE, f"{RESEARCH_LICENSE} and {NC}"),
        (None, f"{NC} and {SA} and CC BY-NC 4.0", f"{NC} and {SA}"),
        (f"{SA} and {NC}", f"{NC} and {SA}", f"{NC} and {SA}"),
    ],
)
def test_a_stated_licence_is_added_to_the_inherited_terms(stated, inherited, terms):
    assert choose_license(stated, inherited) == terms


@pytest.mark.parametrize(
    ("stated", "inherited", "message"),
    [
        (None, None, "No licence was stated"),
        ("mine: <b>", None, "not a licence id"),
        ("mit", f"mit and {RESEARCH_LICENSE}", "cannot be shared as mit"),
        *((stated, f"{NC} and {SA}", "cannot be shared") for stated in ("mit", NC, SA, "other")),
        ("mit", "CC BY-NC 3.0", "cannot be shared"),
        ("cc0-1.0", "cc-by-4.0", "cannot be shared"),
        ("mit", "gpl-3.0", "cannot be shared"),
        ("cc-by-4.0", "Только для музея", "cannot be shared"),
    ],
)
def test_a_licence_that_promises_too_much_is_refused(stated, inherited, message):
    with pytest.raises(CamoSpaceError, match=message):
        choose_license(stated, inherited)


LICENSES = st.sampled_from(["mit", "cc0-1.0", "cc-by-4.0", SA, NC, "cc-by-nc-sa-4.0", "other", RESEARCH_LICENSE, None])


@given(st.sampled_from([NC, SA, RESEARCH_LICENSE]), st.lists(st.tuples(st.booleans(), LICENSES), max_size=8))
def test_no_chain_of_merges_and_pushes_drops_a_licence(first, steps):
    terms = first
    for merged, license in steps:
        with contextlib.suppress(CamoSpaceError):
            terms = join_terms(license, terms) if merged else choose_license(license, terms)
    assert first in licenses_in(terms)
    assert license_metadata(terms)["license"] in (first, "other")
    with pytest.raises(CamoSpaceError):
        choose_license("mit", terms)
