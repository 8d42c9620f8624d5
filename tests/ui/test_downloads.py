import pytest

from camo_space import pipeline
from camo_space.ui.downloads import PAIR, PICTURES, write_result
from camo_space.ui.storage import Storage


@pytest.fixture(scope="module")
def find():
    return pipeline("cos")


@pytest.mark.parametrize("kind", [*PICTURES, PAIR])
def test_a_download_leaves_no_full_size_array_in_the_cached_result(find, photo_path, tmp_path, kind):
    result = find(photo_path)
    held = set(vars(result))
    assert write_result(Storage(tmp_path, keep_minutes=30), result, kind).stat().st_size
    assert set(vars(result)) == held
