import numpy as np
import pytest

from camo_space import pipeline
from camo_space.cocus import naming
from camo_space.cocus.sentences import text_inputs


@pytest.fixture(scope="module")
def namer():
    return pipeline("ovcos", device="cpu").namer


def read(namer, names):
    return namer.text_head.run(**text_inputs(names, namer.manifest.design, namer.clip))[0]


def test_the_int8_text_tower_gives_the_embeddings_that_were_stored_in_fp32(namer):
    names = namer.manifest.vocabulary[::7]
    ours, stored = read(namer, names), namer.text_embeddings(names)
    cosines = (ours * stored).sum(axis=1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(stored, axis=1)
    assert cosines.min() > 0.99 and cosines.mean() > 0.997


def test_a_name_s_embedding_does_not_depend_on_the_other_names(namer):
    alone, among = (namer._read_names(names)[0] for names in (["bufo bufo"], ["bufo bufo", "\u86d9", "oak gall wasp"]))
    assert np.array_equal(alone, among)


def test_a_damaged_vocabulary_on_disk_is_read_again(namer, tmp_path, monkeypatch):
    monkeypatch.setattr(naming, "SAVED_FROM", 2)
    monkeypatch.setattr(naming, "cache_folder", lambda: tmp_path)
    first = namer._read_names(names := ["newt", "vole"])
    (saved,) = (tmp_path / "names").iterdir()
    saved.write_bytes(saved.read_bytes()[:-400] + bytes(400))
    assert np.array_equal(namer._read_names(names), first)
