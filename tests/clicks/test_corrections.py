import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from camo_space.clicks.corrections import apply_vote, judged_in
from camo_space.clicks.cues import GRID
from camo_space.imaging.views import PLAIN, View

CLOSE = View((0.5, 0.25, 1.0, 0.5))
shares = st.floats(0, 0.999)


def test_a_click_is_judged_in_the_close_view_only_when_well_inside_it():
    outside, inside, at_border = (0.1, 0.1, False), (0.75, 0.3125, True), (0.51, 0.4, True)
    assert judged_in(CLOSE, [outside, inside]) == (CLOSE, [(0.5, 0.25, True)])
    for last in (outside, at_border):
        assert judged_in(CLOSE, [inside, last]) == (PLAIN, [inside, last])


@given(shares, shares, st.booleans(), st.integers(0, 99))
def test_whatever_the_vote_a_click_wins_its_own_cell_and_moves_cells_one_way(x, y, on_object, seed):
    random = np.random.default_rng(seed)
    before = random.random((200, 300), np.float32)
    after = apply_vote(before, random.normal(0, 3, (GRID, GRID)).astype(np.float32), [(x, y, on_object)]) > 0.5
    assert after[int(y * 200), int(x * 300)] == on_object
    assert (after[after != (before > 0.5)] == on_object).all()
