import pytest

from camo_space import pipeline
from tests.jobs.folders import put_flat


@pytest.fixture(scope="session")
def find():
    return pipeline("rag-seg")


@pytest.fixture
def photos(tmp_path):
    return put_flat(tmp_path / "photos", "a.jpg", "a.png", "site/b.bmp")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
