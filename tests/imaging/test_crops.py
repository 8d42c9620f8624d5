import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from camo_space.imaging.crops import bounding_box, empty_crop, holding_crop
from camo_space.imaging.views import View


@given(left=st.integers(0, 700), top=st.integers(0, 500), side=st.integers(20, 300))
def test_an_empty_crop_is_clear_and_its_twin_holds_the_object(left, top, side):
    mask = np.zeros((600, 800), bool)
    mask[top : top + side, left : left + side] = True
    if crop := empty_crop(mask):
        twin = holding_crop(mask, crop)
        assert not View(crop).coverage(mask, 32).any()
        assert View(twin).coverage(mask, 32).any()
        assert np.subtract(twin[2:], twin[:2]) == pytest.approx(np.subtract(crop[2:], crop[:2]))
        assert min(np.subtract(crop[2:], crop[:2]) * (800, 600)) >= 250
    else:
        box = bounding_box(mask)
        assert max(box[0], 1 - box[2]) * 800 < 250 + 16
