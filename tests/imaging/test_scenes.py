import pickle
from dataclasses import dataclass, field

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from camo_space.imaging import scenes
from camo_space.imaging.photos import load_photo
from camo_space.imaging.scenes import FeatureStore, Scene, encode_together
from camo_space.imaging.views import View


@dataclass
class Counting:
    key: str = "counting"
    size: int = 8
    batches: list = field(default_factory=list)

    def __call__(self, pixels):
        self.batches.append(len(pixels))
        return [(photo.astype(np.float16),) for photo in pixels]


def photo(level=90):
    return load_photo(np.full((16, 16, 3), level, np.uint8))


def test_a_scene_stays_within_its_bound_and_keeps_what_is_in_use(monkeypatch):
    monkeypatch.setattr(scenes, "MAX_BYTES", 2000)
    scene, encoder = Scene(photo()), Counting()
    for index in range(50):
        scene.features(encoder)
        scene.cached(index, lambda: (np.zeros(500, np.uint8),))
        assert scene.nbytes <= 2000
    assert encoder.batches == [1]
    assert len(scene.cached("too large", lambda: (np.zeros(5000, np.uint8),))[0]) == 5000
    pickle.loads(pickle.dumps(scene)).features(encoder)
    assert encoder.batches == [1]


def test_a_batch_encodes_only_the_scenes_that_lack_the_pass():
    batch, encoder = [Scene(photo(level)) for level in (10, 20, 30)], Counting()
    batch[1].features(encoder)
    encode_together(batch, encoder)
    assert [scene.features(encoder)[0].max() for scene in batch] == [10, 20, 30] and encoder.batches == [1, 2]


def test_a_store_spares_a_pass_unless_its_file_is_damaged(tmp_path):
    store, encoder = FeatureStore(tmp_path), Counting()
    for _ in range(2):
        Scene(photo(), store).features(encoder)
    assert encoder.batches == [1]
    (file,) = tmp_path.rglob("*.safetensors")
    file.write_bytes(file.read_bytes()[:-50] + bytes(50))
    assert (Scene(photo(), store).features(encoder)[0] == 90).all() and encoder.batches == [1, 1]


@given(st.floats(0, 1), st.floats(0, 1))
def test_a_point_goes_into_a_view_and_back(x, y):
    view = View((0.5, 0.25, 1.0, 0.5))
    assert view.to_photo(0.5, 1) == (0.75, 0.5)
    np.testing.assert_allclose(view.to_photo(*view.from_photo(x, y)), (x, y), atol=1e-12)
