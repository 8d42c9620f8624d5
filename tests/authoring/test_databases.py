"""Building, growing and merging, with the real encoder on generated scenes."""

import json
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

from camo_space import CamoSpaceError
from camo_space.artifacts.manifests import DatabaseManifest
from camo_space.artifacts.storage import save_artifact, tensors_digest
from camo_space.authoring import selfcheck
from camo_space.authoring.databases import add_to_database, build_database, merge_databases
from camo_space.authoring.selfcheck import nearest_good_threshold
from camo_space.concurrency import run_apart
from camo_space.evaluation import load_pairs
from camo_space.hub.sources import load_artifact
from camo_space.imaging.scenes import FeatureStore
from camo_space.publishing.artifacts import push_artifact
from camo_space.ragseg import building, faiss_worker
from camo_space.ragseg.database import Database, Prototypes
from camo_space.ragseg.faiss_index import INDEX_NOTES_FILE, export_files
from camo_space.ragseg.folding import LEAST_PATCHES


@pytest.fixture(scope="module")
def pairs(pairs_folder):
    return load_pairs(pairs_folder)


@pytest.fixture(scope="module")
def build(pairs, tmp_path_factory):
    store = FeatureStore(tmp_path_factory.mktemp("features"))
    return lambda *indices, **options: build_database(pairs.select(indices), store=store, **options).database


@pytest.fixture
def build_format_1(build, monkeypatch):
    """Builds as 0.2.0 did: nothing is folded, and no pair is listed."""

    def unfolded(*indices, **options):
        with monkeypatch.context() as patch:
            patch.setattr(building, "reduce", lambda parts, size: Prototypes.join(parts))
            patch.setattr(building.PaperPool, "fine", lambda pool: Prototypes.join(pool._parts))
            patch.setattr(building, "LEAST_PATCHES", 1)
            database = build(*indices, **options)
        del database.tensors["pairs"]
        assert database.fine.counts.min() == database.manifest.least_patches == 1
        return database

    return unfolded


def patches_in(database):
    return database.fine.counts.sum()


def painted(pairs_folder, folder, level):
    for kind in ("images", "masks"):
        (folder / kind).mkdir()
    with Image.open(shutil.copy(pairs_folder / "images" / "scene-11.jpg", folder / "images")) as photo:
        Image.new("L", photo.size, level).save(folder / "masks" / "scene-11.png")
    return load_pairs(folder, foreground="white")


@pytest.mark.parametrize("recipe", ["fitted", "paper"])
def test_nothing_that_is_stored_is_one_patch_and_faiss_stays_apart(build, build_format_1, pairs, recipe):
    raw = build_format_1(0, 1, 2, recipe=recipe).fine
    singles = raw[raw.counts == 1].directions
    first = build(0, recipe=recipe)
    grown = add_to_database(first, pairs.select([1])).database
    for database in (first, grown, merge_databases({"a": grown, "b": build(2, recipe=recipe)}).database):
        assert database.fine.counts.min() >= database.manifest.least_patches == LEAST_PATCHES
        assert (singles @ database.fine.directions.T).max() < 0.999
    export_files(grown)
    in_worker = run_apart(faiss_worker.JOB, eval, "set(__import__('sys').modules)")
    assert "faiss" in in_worker and "torch" not in in_worker and "faiss" not in sys.modules


def test_a_pair_counts_once(build, pairs):
    first = build(0, 1, 0)
    assert (first.manifest.pairs, patches_in(first)) == (2, 2 * 1024)
    merged = merge_databases({"a": first, "b": build(2)}).database
    grown = add_to_database(merged, pairs.select([2, 3, 0]))
    assert (grown.database.manifest.pairs, patches_in(grown.database)) == (4, 4 * 1024)
    assert "scene-02, scene-00" in grown.notes[0]
    with pytest.raises(CamoSpaceError, match="already knows all 2 pairs"):
        add_to_database(grown.database, pairs.select([1, 3]))


@pytest.mark.parametrize("builder", ["build", "build_format_1"])
def test_a_merge_leaves_out_a_part_of_another_and_refuses_an_overlap(request, builder):
    build = request.getfixturevalue(builder)
    small, large, other = build(0), build(0, 1), build(2)
    merged = merge_databases({"small": small, "large": large, "other": other})
    assert (merged.database.manifest.pairs, patches_in(merged.database)) == (3, 3 * 1024)
    assert merged.notes == ["Left out small: large already knows all its pairs."]
    with pytest.raises(CamoSpaceError, match=r"Left out large: merged .* two or more"):
        merge_databases({"large": large, "merged": merged.database})
    with pytest.raises(CamoSpaceError, match="large and overlapping share some pairs"):
        merge_databases({"large": large, "overlapping": build(1, 2)})


@pytest.mark.parametrize("recipe", ["fitted", "paper"])
def test_a_small_database_of_format_1_recognises_its_pairs(build_format_1, pairs, recipe):
    grown = add_to_database(build_format_1(0, recipe=recipe), pairs.select([0, 1]))
    assert grown.database.manifest.pairs == 2
    assert "scene-00" in grown.notes[0] and "no digests of its first 1 pairs" in grown.notes[1]


def test_add_refuses_the_white_masks_that_build_refuses_but_learns_from_empty_photos(
    build, pairs_folder, tmp_path_factory
):
    white, black = (painted(pairs_folder, tmp_path_factory.mktemp("painted"), level) for level in (255, 0))
    for refused in (
        lambda: build_database(white),
        lambda: add_to_database(build(0), white),
        lambda: build_database(black),
    ):
        with pytest.raises(CamoSpaceError, match="next to nothing, or everything"):
            refused()
    assert add_to_database(build(0), black).database.manifest.pairs == 2


@pytest.mark.parametrize("recipe", ["fitted", "paper"])
def test_format_1_leaves_folded_and_what_grows_from_it_can_take_its_place(hub, build_format_1, pairs, tmp_path, recipe):
    old = build_format_1(0, recipe=recipe)
    folder = save_artifact(tmp_path / "old", old.manifest, old.tensors)
    hub.sign_in("alice")
    push_artifact(folder, "alice/old", license="mit")
    pushed = load_artifact("alice/old", DatabaseManifest)
    assert pushed.tensors["counts"].min() >= pushed.manifest.least_patches == LEAST_PATCHES
    assert pushed.tensors["counts"].sum() == patches_in(old)
    assert Database.load(folder).digest == old.digest

    exported = export_files(old, len(old.fine))
    assert exported["tensors.safetensors"] == hub.repo("alice/old").files["tensors.safetensors"]
    assert len(json.loads(exported[INDEX_NOTES_FILE])["mean_masks"]) == len(pushed.tensors["counts"])

    child = add_to_database(old, pairs.select([1])).database
    grandchild = add_to_database(child, pairs.select([2])).database
    assert grandchild.manifest.ancestors == [tensors_digest(child.tensors), pushed.digest, tensors_digest(old.tensors)]
    push_artifact(save_artifact(tmp_path / "new", grandchild.manifest, grandchild.tensors), "alice/old", license="mit")
    assert Database.load("alice/old").manifest.pairs == 3


def test_near_duplicates_are_held_out_together():
    shots, holdout = np.eye(10), selfcheck.Holdout(30, 10)
    held = [holdout.takes(index, (shots[index % 10] + 0.01 * (index // 10))[None]) for index in range(30)]
    assert held[:10] == held[10:20] == held[20:]
    assert sum(held) == 6 and holdout.unseen() == [4, 9]


@pytest.mark.parametrize("enough", [True, False])
def test_a_large_pair_is_scored_small_and_too_few_choose_no_threshold(
    build, pairs_folder, tmp_path, monkeypatch, enough
):
    for kind, name in (("images", "scene-00.jpg"), ("masks", "scene-00.png")):
        (tmp_path / kind).mkdir()
        with Image.open(pairs_folder / kind / name) as image:
            image.resize((2400, 1800), Image.Resampling.NEAREST).save(tmp_path / kind / name)
    scored, stages, evaluate = [], set(), selfcheck.evaluate

    def watched(find, pairs, **options):
        scored.append(pairs[0].mask.shape)
        return evaluate(find, pairs, **options)

    monkeypatch.setattr(selfcheck, "evaluate", watched)
    monkeypatch.setattr(selfcheck, "LEAST_TO_CHOOSE", 1 if enough else 2)
    manifest, samples = selfcheck.check_database(
        build(0, 1), load_pairs(tmp_path), None, lambda stage, *_: stages.add(stage)
    )
    assert scored == [(768, 1024)] and len(samples) == 1
    assert manifest.scores[0].metrics["IoU"] > 0.6
    assert ("Choosing the threshold" in stages) == ("chose the threshold" in manifest.scores[0].data) == enough


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([0.8, 0.85, 0.9, 0.902, 0.903], 0.45),
        ([0.8, 0.85, 0.89, 0.902, 0.903], 0.55),
        ([0.9, 0.8, 0.8, 0.8, 0.8], 0.25),
    ],
)
def test_the_threshold_leaves_the_default_only_as_far_as_it_gains(scores, expected):
    assert nearest_good_threshold(scores, 0.45) == expected
