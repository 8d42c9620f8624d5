"""What a push may replace, which terms it keeps, and what it reveals."""

import json

import numpy as np
import pytest
from huggingface_hub import ModelCard

from camo_space import CamoSpaceError
from camo_space.artifacts.manifests import Manifest
from camo_space.artifacts.storage import save_artifact
from camo_space.hub.repos import WouldReplaceError
from camo_space.hub.sources import load_artifact
from camo_space.publishing.artifacts import check_can_push, push_artifact
from camo_space.ragseg.building import fit_database
from camo_space.ragseg.database import Database, Prototypes, unit_length
from tests.commands import run
from tests.tiny_artifacts import save_tiny

REPO = "alice/moths"


@pytest.fixture(autouse=True)
def signed_in(hub, tmp_path, monkeypatch):
    hub.sign_in("alice")
    monkeypatch.chdir(tmp_path)


def database(folder, license="mit", patches=8):
    """Of 40 random prototypes. With `patches=1` it is as 0.2.0 could make them."""
    random = np.random.default_rng(list(folder.encode()))
    vectors = unit_length(random.normal(size=(40, 384)).astype(np.float32))
    fine = Prototypes(vectors, np.arange(40, dtype=np.float32) % 2, np.full(40, patches, np.float32))
    made = fit_database(load_artifact("sod", Manifest).manifest, [fine], [int(random.integers(2**62))])
    changes = {"license": license, "pairs": 1, "least_patches": min(patches, made.manifest.least_patches)}
    save_artifact(folder, made.manifest.model_copy(update=changes), made.tensors)
    return folder


def merged(*parts):
    assert run("db", "merge", *parts, "--out", "merged").code == 0
    return "merged"


def pairs_on_the_hub():
    return Database.load(REPO).manifest.pairs


def test_another_artifact_is_replaced_only_when_asked(hub):
    first = push_artifact(database("moths"), REPO)
    refused = run("db", "push", database("crabs"), REPO)
    assert (refused.code, hub.repo(REPO).head) == (1, first.revision)
    assert "holds another artifact" in refused.err
    with pytest.raises(WouldReplaceError):
        check_can_push(REPO, kind="database")
    early = run("db", "build", "no-such-data", "--out", "out", "--push-to-hub", REPO, "--license", "mit")
    assert "--replace" in early.err
    assert run("db", "push", "crabs", REPO, "--replace").code == 0
    assert load_artifact(REPO, Manifest).digest == load_artifact("crabs", Manifest).digest


def test_other_settings_make_another_artifact_and_another_description_does_not(hub):
    push_artifact(save_tiny("first", license="mit"), REPO)
    push_artifact(save_tiny("described", license="mit", data=["Moths"]), REPO)
    assert b"Moths" in hub.repo(REPO).files["README.md"]
    with pytest.raises(WouldReplaceError):
        push_artifact(save_tiny("tuned", license="mit", fit_margin=0.1), REPO)


@pytest.mark.parametrize("patches", [1, 8])
def test_what_grew_from_the_one_there_replaces_it_but_not_the_other_way_round(patches):
    first = push_artifact(database("moths", patches=patches), REPO)
    assert push_artifact("moths", REPO) == first
    push_artifact(merged("moths", database("crabs")), REPO)
    with pytest.raises(WouldReplaceError):
        push_artifact("moths", REPO)
    assert pairs_on_the_hub() == 2


@pytest.mark.parametrize("file", ["README.md", "LICENSE"])
def test_an_edit_on_the_hub_is_lost_only_when_asked(hub, file):
    push_artifact(database("moths"), REPO)
    repo = hub.repo(REPO)
    edited = repo.commit({file: repo.files[file] + b"Thanks to the rangers"})
    assert push_artifact("moths", REPO).revision == edited
    with pytest.raises(WouldReplaceError, match=f"edited {file}"):
        push_artifact(merged("moths", database("crabs")), REPO)
    assert repo.head == edited
    push_artifact("merged", REPO, replace=True)
    assert pairs_on_the_hub() == 2


def test_a_file_that_the_owner_added_stays_and_stops_nothing(hub):
    push_artifact(database("moths"), REPO)
    hub.repo(REPO).commit({"map.txt": b"Fife"})
    push_artifact(merged("moths", database("crabs")), REPO)
    assert (pairs_on_the_hub(), hub.repo(REPO).files["map.txt"]) == (2, b"Fife")


def test_a_damaged_artifact_there_needs_replace(hub):
    push_artifact(database("moths"), REPO)
    hub.repo(REPO).commit({"tensors.safetensors": bytes(9)})
    with pytest.raises(WouldReplaceError):
        push_artifact("moths", REPO)
    push_artifact("moths", REPO, replace=True)
    assert pairs_on_the_hub() == 1


def test_a_folder_named_like_a_bundled_artifact_is_never_guessed_at(hub):
    database("cod")
    for command in (["push", "cod", REPO], ["add", "cod", "data"], ["merge", "sod", "cod"], ["export", "cod"]):
        refused = run("db", *command, *([] if "push" in command else ["--out", "out"]))
        assert refused.code == 1
        assert "write ./cod" in refused.err
    assert not hub.repos
    push_artifact("./cod", REPO)
    assert pairs_on_the_hub() == 1


def test_a_merge_is_shared_under_all_its_parts_terms(hub):
    merged(database("moths", "cc-by-nc-4.0"), database("crabs", "cc-by-sa-4.0"))
    assert "cannot be shared as mit" in run("db", "push", "merged", REPO, "--license", "mit").err
    assert run("db", "push", "merged", REPO).code == 0
    files = hub.repo(REPO).files
    card = ModelCard(files["README.md"].decode()).data
    assert card.license == "other"
    assert all(f"licenses/{kind}/4.0" in files[card["license_link"]].decode() for kind in ("by-nc", "by-sa"))


def test_a_later_push_without_a_licence_keeps_the_one_stated_before(hub):
    first = push_artifact(database("moths", "cc0-1.0"), REPO, license="cc-by-nc-4.0")
    assert push_artifact("moths", REPO) == first
    push_artifact(merged("moths", database("crabs", None)), REPO)
    assert Database.load(REPO).manifest.license == "cc0-1.0 and cc-by-nc-4.0"


def test_terms_outlast_round_trips(hub):
    push_artifact(database("moths", "non-commercial-research"), REPO, license="cc-by-nc-4.0")
    push_artifact(REPO, "lab/moths", license="cc-by-nc-sa-4.0")
    with pytest.raises(CamoSpaceError, match="cannot be shared as mit"):
        push_artifact("lab/moths", "alice/free", license="mit")
    assert b"research and teaching only" in hub.repo("lab/moths").files["LICENSE"]


def test_an_older_database_is_pushed_without_its_single_patches(hub):
    patches = Database.load(database("moths", patches=1))
    push_artifact("moths", REPO)
    pushed, files = Database.load(REPO), hub.repo(REPO).files
    assert pushed.fine.counts.min() >= pushed.manifest.least_patches > 1
    assert (pushed.fine.directions @ patches.fine.directions.T).max() < 0.9
    assert len(json.loads(files["index.json"])["mean_masks"]) == len(pushed.fine)
    assert f"at least {pushed.manifest.least_patches} patches" in files["README.md"].decode()
