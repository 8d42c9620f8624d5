from pathlib import Path

import numpy as np
import pytest

from camo_space import CamoSpaceError
from camo_space.options import read_options


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("threshold", np.float32(0.25), 0.25),
        ("threshold", 1, 1.0),
        ("top_k", np.int64(3), 3),
        ("top_k", 3.0, 3),
        ("mask_prompt", np.False_, False),
        ("scoring", np.str_("nearest"), "nearest"),
        ("points", np.array([[4, 2, 1], [5, 6, 0]]), ((4.0, 2.0, True), (5.0, 6.0, False))),
        ("points", np.float32([[4.5, 2, 1]]), ((4.5, 2.0, True),)),
        ("points", zip([4], [2], [np.True_], strict=True), ((4.0, 2.0, True),)),
        ("points", [], ()),
        ("labels", "frog, moth", "frog, moth"),
        ("labels", Path("names.txt"), Path("names.txt")),
        ("labels", np.array(["frog", "moth"]), ("frog", "moth")),
        ("labels", iter(["frog", "moth"]), ("frog", "moth")),
        ("labels", {"frog": 2, "moth": 1}, ("frog", "moth")),
    ],
)
def test_values_become_plain_and_hashable(name, value, expected):
    task = "ovcos" if name == "labels" else "rag-seg"
    options = read_options(task, {name: value, "naming": None})
    assert repr(options.given()) == repr({name: expected})
    assert hash(options) == hash(read_options(task, {name: expected}))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("threshold", 40, "threshold is 40; expected a number from 0 to 1."),
        ("threshold", float("nan"), "from 0 to 1"),
        ("threshold", "0.4", "a number"),
        ("threshold", True, "a number"),
        ("threshold", np.True_, "a number"),
        ("threshold", np.zeros(2), "a number"),
        ("top_k", 2.5, "a whole number from 1 to 100"),
        ("top_k", 10**400, "a whole number"),
        ("similarity", "dot", "one of: ip, cosine, l2"),
        ("similarity", ["ip"], "one of"),
        ("mask_prompt", "no", "True or False"),
        ("mask_prompt", 0, "True or False"),
        ("points", (1, 2, True), "a list such as"),
        ("points", [(1, 2)], "a list such as"),
        ("points", [(1, 2, True, 4)], "a list such as"),
        ("points", [(1, float("inf"), True)], "a list such as"),
        ("points", [(1, 2, "no")], "a list such as"),
        ("points", [(1, 2, 2)], "a list such as"),
        ("points", [(1, 2, True)] * 101, "the limit is 100"),
        ("treshold", 0.4, "Did you mean threshold"),
        ("labels", "frog", "use ovcos"),
    ],
)
def test_a_wrong_value_is_refused_with_what_was_expected(name, value, message):
    with pytest.raises(CamoSpaceError, match=message):
        read_options("rag-seg", {name: value})
