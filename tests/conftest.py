from pathlib import Path

import pytest
from hypothesis import settings
from PIL import Image

from camo_space.synthetic import generate_scene

pytest_plugins = ["tests.loopback_hub", "tests.tiny_models"]

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the real photos in ../shared/data, which the project cannot redistribute")
    return SHARED_DATA


@pytest.fixture(scope="session")
def pairs_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    for kind in ("images", "masks"):
        (folder / kind).mkdir()
    for seed in range(12):
        photo, mask = generate_scene(seed)
        photo.save(folder / "images" / f"scene-{seed:02}.jpg", quality=95)
        Image.fromarray(mask).convert("L").save(folder / "masks" / f"scene-{seed:02}.png")
    return folder


@pytest.fixture(scope="session")
def photo_path(pairs_folder):
    return pairs_folder / "images" / "scene-00.jpg"
