"""`camo-space db`, with real weights and the loopback Hub."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from camo_space import CamoSpaceError, pipeline
from camo_space.artifacts.licenses import RESEARCH_LICENSE
from camo_space.cli import main
from camo_space.ragseg.database import Database
from tests.tiny_artifacts import contents

DESCRIPTION = "Generated scenes"
WITHOUT_TORCH = """
import sys
from camo_space.cli import main

try:
    main(sys.argv[1:])
finally:
    assert not {"torch", "faiss"} & set(sys.modules)
"""
# For a process of its own: other tests bring torch into this one.
SEARCH = """
import faiss, numpy
numpy.save("rows.npy", faiss.read_index("alone.faiss").search(numpy.load("patches.npy"), 1)[1])
"""


def db(*arguments):
    """Run the command, and return its exit status."""
    with pytest.raises(SystemExit) as stopped:
        main(["db", *map(str, arguments)])
    return stopped.value.code


def some_pairs(pairs_folder, folder, chosen):
    for kind in ("images", "masks"):
        (folder / kind).mkdir(parents=True)
        for file in sorted((pairs_folder / kind).iterdir())[chosen]:
            shutil.copy(file, folder / kind)
    return folder


@pytest.fixture(scope="module")
def built(pairs_folder, tmp_path_factory):
    """A database of six pairs, whose photos are gone."""
    folder = tmp_path_factory.mktemp("built")
    photos = some_pairs(pairs_folder, folder / "secret-site", slice(6))
    assert db("build", photos, "--out", folder / "база", "--description", DESCRIPTION) == 0
    shutil.rmtree(photos)
    return folder / "база"


@pytest.fixture
def two_pairs(pairs_folder, tmp_path):
    return some_pairs(pairs_folder, tmp_path / "two", slice(6, 8))


def test_a_build_keeps_its_score_on_the_card_and_its_sheet_beside_it(built, capsys):
    score = Database.load(built).manifest.scores[0]
    card = (built / "README.md").read_text()
    assert f"| {score.photos} | {score.output} | S {score.metrics['S']:.3f}" in card
    assert DESCRIPTION in card
    with Image.open(built / "held-out.jpg") as sheet:
        assert np.asarray(sheet).std() > 10

    assert db("info", built) == 0
    shown = capsys.readouterr().out
    assert "Pairs: 6" in shown
    assert f"S {score.metrics['S']:.3f}" in shown
    assert db("info", built, "--json") == 0
    assert json.loads(capsys.readouterr().out) == json.loads((built / "config.json").read_bytes())


def test_build_push_empty_the_cache_pull_same_mask(hub, built, photo_path, capsys):
    hub.sign_in("alice")
    assert db("push", built, "alice/scenes", "--license", "cc-by-4.0") == 0
    files = hub.repo("alice/scenes").files
    assert set(files) == {
        ".gitattributes",
        "LICENSE",
        "README.md",
        "config.json",
        "tensors.safetensors",
        "index.faiss",
        "index.json",
    }
    assert not [name for name in (b"scene-0", b"secret-site") if name in b"".join(files.values())]
    capsys.readouterr()
    assert db("list") == 0
    assert capsys.readouterr().out.split() == ["alice/scenes", "0", "downloads", "licence:", "cc-by-4.0"]

    local = pipeline(database=built)
    scene = local.encode(photo_path)
    expected = local(scene)
    assert expected.mask.any()
    hub.empty_cache()
    np.testing.assert_array_equal(pipeline(database="alice/scenes")(scene).mask, expected.mask)
    hub.stop()
    np.testing.assert_array_equal(pipeline(database="alice/scenes")(scene).probability, expected.probability)


def test_build_can_push(hub, two_pairs, tmp_path, capsys):
    hub.sign_in("bob")
    options = ["--recipe", "paper", "--push-to-hub", "bob/two", "--license", "mit", "--private"]
    assert db("build", two_pairs, "--out", tmp_path / "out", *options) == 0
    assert f"bob/two@{hub.repo('bob/two').head}" in capsys.readouterr().out
    assert hub.repo("bob/two").private
    pulled = Database.load("bob/two")
    assert (pulled.digest, pulled.manifest.recipe) == (Database.load(tmp_path / "out").digest, "paper")


def test_a_build_whose_push_fails_is_kept(hub, two_pairs, tmp_path, capsys):
    hub.sign_in("bob")
    hub.fail("/commit/", 403)
    options = ["--recipe", "paper", "--push-to-hub", "bob/two", "--license", "mit"]
    assert db("build", two_pairs, "--out", tmp_path / "out", *options) == 1
    assert "camo-space db push" in capsys.readouterr().err
    assert Database.load(tmp_path / "out").manifest.pairs == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--push-to-hub", "bob/x"], "No licence was stated"),
        (["--push-to-hub", "bob/x", "--license", "mitt"], "does not know the licence"),
        (["--push-to-hub", "alice/x", "--license", "mit"], "cannot write under alice"),
        (["--private"], "only with --push-to-hub"),
        (["--description", "x" * 501], "the most is 500"),
    ],
)
def test_a_build_checks_its_options_before_it_reads_any_data(hub, tmp_path, capsys, options, message):
    hub.sign_in("bob")
    assert db("build", tmp_path / "no-such-data", "--out", tmp_path / "out", *options) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_build_from_annotations_takes_the_chosen_classes(photo_path, tmp_path):
    (labelled := tmp_path / "labelled").mkdir()
    shutil.copy(photo_path, labelled / "a.jpg")
    shapes = [
        {"label": "moth", "shape_type": "rectangle", "points": [[0, 0], [128, 384]]},
        {"label": "bark", "shape_type": "rectangle", "points": [[256, 0], [512, 384]]},
    ]
    drawing = {"imagePath": "a.jpg", "imageWidth": 512, "imageHeight": 384, "shapes": shapes}
    (labelled / "a.json").write_text(json.dumps(drawing))
    assert db("build", labelled, "--classes", "moth", "--recipe", "paper", "--out", tmp_path / "out") == 0
    tensors = Database.load(tmp_path / "out").tensors
    assert np.average(tensors["masks"], weights=tensors["counts"]) == pytest.approx(0.25, abs=0.02)


def test_a_build_imports_neither_torch_nor_faiss(built, pairs_folder, tmp_path):
    """`built` has had the networks converted."""
    arguments = ["db", "build", some_pairs(pairs_folder, tmp_path / "five", slice(5)), "--out", tmp_path / "out"]
    done = subprocess.run([sys.executable, "-c", WITHOUT_TORCH, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert Database.load(tmp_path / "out").manifest.scores


def test_no_command_overwrites_a_database(built, capsys):
    before = contents(built)
    for command in (["build", "data"], ["add", built, "data"], ["merge", built, "cod"], ["export", built]):
        assert db(*command, "--out", built) == 1
        assert "already exists" in capsys.readouterr().err
    assert contents(built) == before


def test_add_writes_a_larger_database_without_the_old_scores(built, two_pairs, tmp_path):
    assert db("add", built, two_pairs, "--out", tmp_path / "grown", "--description", "Two more") == 0
    grown = Database.load(tmp_path / "grown").manifest
    assert (grown.pairs, grown.scores, grown.data) == (8, [], [DESCRIPTION, "Two more"])
    assert "held-out" not in (tmp_path / "grown" / "README.md").read_text()


def test_a_merge_drops_the_scores_and_keeps_the_terms(hub, built, two_pairs, tmp_path, capsys):
    assert db("build", two_pairs, "--out", tmp_path / "research", "--license", RESEARCH_LICENSE) == 0
    assert "too few distinct pairs" in capsys.readouterr().err
    assert db("merge", built, tmp_path / "research", "--out", tmp_path / "joint") == 0
    joint = Database.load(tmp_path / "joint").manifest
    assert (joint.pairs, joint.scores) == (8, [])
    hub.sign_in("alice")
    assert db("push", tmp_path / "joint", "alice/joint", "--license", "mit") == 1
    assert RESEARCH_LICENSE in capsys.readouterr().err
    assert not hub.repos


def test_stock_faiss_finds_the_same_neighbours(built, photo_path, tmp_path):
    database = Database.load(built)
    size = min(database.manifest.sizes)
    assert db("export", built, "--out", tmp_path / "export", "--prototypes", size) == 0
    assert db("export", built, "--out", tmp_path / "alone.faiss", "--prototypes", size) == 0
    assert (tmp_path / "alone.faiss").read_bytes() == (tmp_path / "export" / "index.faiss").read_bytes()
    assert Database.load(tmp_path / "export").digest == database.digest

    find = pipeline(database=built)
    scene = find.encode(photo_path)
    patches = np.asarray(find.patch_features(scene), np.float32)
    np.save(tmp_path / "patches.npy", patches.reshape(-1, patches.shape[-1]))
    subprocess.run([sys.executable, "-c", SEARCH], cwd=tmp_path, check=True)
    rows = np.load(tmp_path / "rows.npy")
    mean_masks = np.array(json.loads((tmp_path / "export" / "index.json").read_bytes())["mean_masks"])
    ours = find(scene, scoring="nearest", top_k=1, prototypes=size).stages.coarse_map
    assert np.isclose(mean_masks[rows[:, 0]], ours.ravel(), atol=1e-4).mean() > 0.995


def test_a_strangers_mismatched_database_is_refused_by_name(hub, built):
    fields = json.loads((built / "config.json").read_bytes())
    del fields["settings_sha256"]
    for repo_id, changes, message in [
        ("bob/backbone", {"space": {"encoder": {"repo": "bob/encoder"}, "unit_length": True}}, "backbone"),
        ("bob/shapes", {"sizes": [7], "default_size": 7}, "shape"),
    ]:
        hub.add(repo_id, contents(built) | {"config.json": json.dumps(fields | changes).encode()})
        with pytest.raises(CamoSpaceError, match=f"{repo_id}.*{message}"):
            pipeline(database=repo_id)
    assert not hub.asked("bob/encoder")
