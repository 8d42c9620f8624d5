import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from camo_space import CamoSpaceError
from camo_space.artifacts.storage import save_artifact
from camo_space.imaging.outlines import resize_map
from camo_space.ragseg import building, prompts, retrieval
from camo_space.ragseg.clustering import groups_by_side
from camo_space.ragseg.database import Database, Prototypes

OURS, PAPER = prompts.OURS.defaults, prompts.PAPER.defaults


def random_prototypes(count, seed=0, width=16):
    vectors = np.random.default_rng(seed).standard_normal((count, width), np.float32)
    return Prototypes(vectors, (vectors[:, 0] > 0.5).astype(np.float32), np.ones(count, np.float32))


@pytest.mark.parametrize("top_k", [1, 3])
@pytest.mark.parametrize(
    ("similarity", "metric"), [("ip", lambda a, b: -a @ b), ("cosine", "cosine"), ("l2", "euclidean")]
)
def test_neighbours_are_the_nearest(similarity, metric, top_k):
    stored, queries = random_prototypes(100), random_prototypes(20, seed=1).vectors
    expected = cdist(queries, stored.vectors, metric).argsort()[:, :top_k]
    assert np.array_equal(np.sort(retrieval.nearest(queries, stored, top_k, similarity)), np.sort(expected))


@given(count=st.integers(2, 120), size=st.integers(2, 120), distinct=st.integers(2, 120))
def test_grouping_gives_exactly_k_and_loses_no_patch(count, size, distinct):
    fine = random_prototypes(distinct)[np.arange(count) % distinct]
    level = fine.grouped(groups_by_side(fine, min(size, count)))
    assert len(level) == min(size, count)
    assert float(level.counts.sum()) == count
    assert float(level.masks @ level.counts) == pytest.approx(float(fine.masks.sum()), abs=1e-3)


def test_the_pool_is_bounded(monkeypatch):
    monkeypatch.setattr(building, "POOL_LIMIT", 300)
    pool = building.Pool()
    for seed in range(40):
        pool.add(random_prototypes(50, seed))
    assert len(pool.fine()) <= 300
    assert float(pool.fine().counts.sum()) == 2000


def test_fitted_values_predict_unseen_patches():
    fine, unseen = random_prototypes(2000), random_prototypes(500, seed=1)
    level = fine.grouped(groups_by_side(fine, 64))
    manifest = Database.load("cod").manifest
    predicted = retrieval.basis(unseen.directions, level, manifest) @ building.fit_values(fine, level, manifest)
    assert ((predicted > 0.5) == (unseen.masks > 0.5)).mean() > 0.9


@given(st.integers(0, 10_000))
def test_points_obey_their_thresholds(seed):
    retrieval_map = resize_map((np.random.default_rng(seed).random((8, 8)) * 1.6 - 0.4).clip(0, 1), (112, 112))
    ours = dataclasses.replace(OURS, threshold=0.4)
    for make, options in ((prompts.paper_attempts, PAPER), (prompts.our_attempts, ours)):
        chosen, again = ([prompt for attempt in make(retrieval_map, options) for prompt in attempt] for _ in range(2))
        assert [prompt.points for prompt in chosen] == [prompt.points for prompt in again]
        for prompt in chosen:
            values = {
                side: [retrieval_map[int(y * 112), int(x * 112)] for x, y, on in prompt.points if on == side]
                for side in (True, False)
            }
            assert all(value > options.positive_threshold for value in values[True])
            assert all(value < options.negative_threshold for value in values[False])
            assert len(values[True]) <= options.positive_points and len(values[False]) <= options.negative_points


def test_the_papers_prompt():
    retrieval_map = np.zeros((256, 256), np.float32)
    retrieval_map[:100, :100], retrieval_map[100:120, :100] = 1, 0.35
    ((prompt,),) = prompts.paper_attempts(retrieval_map, PAPER)
    assert [on_object for _, _, on_object in prompt.points] == [True] * 10 + [False] * 10
    assert prompt.box is None and np.array_equal(prompt.mask_logits, retrieval_map > 0)


@pytest.mark.parametrize(("sharpness", "linear_weight"), [(3.0, 0.1), (5.0, 0.4)])
def test_a_fitted_map_is_the_formula_of_its_manifest(sharpness, linear_weight):
    cod = Database.load("cod")
    manifest = cod.manifest.model_copy(update={"kernel_sharpness": sharpness, "linear_weight": linear_weight})
    patches = cod.fine.directions[: 40 * 40].astype(np.float64)
    closeness = np.exp(-sharpness * cdist(patches, cod.prototypes(128)[0], "cosine"))
    expected = np.column_stack([closeness, linear_weight * patches, np.ones(len(patches))]) @ cod.tensors["values/128"]
    found = retrieval.retrieve(7 * patches, Database(manifest, cod.tensors), dataclasses.replace(OURS, prototypes=128))
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected.reshape(40, 40), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("vectors", lambda tensor: tensor[:, :100]),
        ("masks", lambda tensor: tensor + 2),
        ("counts", lambda tensor: tensor * 0),
        ("groups/128", lambda tensor: tensor * 0),
        ("groups/128", lambda tensor: tensor + 1),
        ("values/128", lambda tensor: tensor[1:]),
        ("pairs", lambda tensor: np.zeros((2, 2), np.uint64)),
    ],
)
def test_a_damaged_database_is_refused_by_name(tmp_path, name, damage):
    whole = Database.load("cod")
    save_artifact(tmp_path / "bad", whole.manifest, whole.tensors | {name: damage(whole.tensors.get(name))})
    with pytest.raises(CamoSpaceError, match=f"bad cannot be used: {name}"):
        Database.load(tmp_path / "bad")


def test_the_papers_database_has_the_papers_settings():
    manifest = Database.load("cod-paper").manifest
    assert (manifest.build_size, manifest.query_size, manifest.default_size) == (224, 784, 4096)
    assert manifest.clustering["iterations"] == 200
