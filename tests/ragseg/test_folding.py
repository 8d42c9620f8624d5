"""Each patch here is an axis of its own, so a mean shows which patches it is of."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from camo_space.ragseg import building
from camo_space.ragseg.database import Prototypes, unit_length
from camo_space.ragseg.folding import LEAST_PATCHES, fold

PATCHES, PHOTOS = 36, 4


def photo(number, object_patches, noise=0.0, seed=0):
    vectors = np.eye(PATCHES * PHOTOS, dtype=np.float32)[number * PATCHES :][:PATCHES]
    vectors = unit_length(vectors + noise * np.random.default_rng(seed).standard_normal(vectors.shape))
    return Prototypes(vectors, (np.arange(PATCHES) < object_patches).astype(np.float32), np.ones(PATCHES, np.float32))


def fitted(photos):
    pool = building.Pool()
    for patches in photos:
        pool.add(building.summarise(patches))
    return pool.fine()


def paper(photos):
    pool = building.PaperPool(len(photos))
    for patches in photos:
        pool.add(patches)
    return pool.fine()


@pytest.mark.parametrize("recipe", [fitted, paper])
@given(
    pairs=st.lists(st.tuples(st.integers(0, PHOTOS - 1), st.integers(0, 30)), min_size=1, max_size=8),
    noise=st.sampled_from([0, 1e-3]),
)
def test_every_prototype_is_a_mean_of_distinct_patches_however_photos_repeat(recipe, pairs, noise):
    fine = recipe([photo(*pair, noise, seed) for seed, pair in enumerate(pairs)])
    assert (fine.vectors > 5 * noise).sum(axis=1).min() >= LEAST_PATCHES
    assert fine.counts.sum() == PATCHES * len(pairs)
    assert fine.masks @ fine.counts == pytest.approx(sum(size for _, size in pairs), abs=1e-3)


def test_objects_of_one_patch_join_each_other_and_not_the_background():
    fine = fitted([photo(number, 1) for number in range(PHOTOS)])
    assert sorted(fine.masks)[-2:] == [0, 1]


def test_the_only_object_takes_in_no_more_background_than_it_must():
    vectors = unit_length(np.random.default_rng(0).standard_normal((1024, 16)))
    fine = fitted([Prototypes(vectors, (np.arange(1024) < 2).astype(np.float32), np.ones(1024, np.float32))])
    assert fine.masks.max() == 2 / LEAST_PATCHES


def test_copies_that_were_already_averaged_count_as_one_patch():
    patches = photo(0, 0)
    stored = Prototypes(patches.vectors, patches.masks, 10 * patches.counts)
    assert min(map(len, fold(stored, np.arange(PATCHES)))) >= LEAST_PATCHES


def test_the_papers_recipe_keeps_its_size_although_outliers_are_folded(monkeypatch):
    monkeypatch.setattr(building, "PAPER_SIZE", 40)
    vectors = np.random.default_rng(0).standard_cauchy((600, 16)).astype(np.float32)
    fine = paper([Prototypes(vectors, np.zeros(600, np.float32), np.ones(600, np.float32))])
    assert len(fine) == 40 and fine.counts.min() >= LEAST_PATCHES
