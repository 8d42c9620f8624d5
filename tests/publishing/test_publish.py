"""`publish` against the loopback Hub, with two tiny artifacts bundled. test_packaging.py publishes the real ones."""

import json
import posixpath
import re
import tomllib
from pathlib import Path

import pytest
from huggingface_hub import SpaceCard
from markdown_it import MarkdownIt
from packaging.requirements import Requirement

from camo_space import CamoSpaceError
from camo_space.artifacts import catalog
from camo_space.artifacts.licenses import RESEARCH_LICENSE
from camo_space.artifacts.manifests import Manifest
from camo_space.examples import gallery
from camo_space.hub import bundled
from camo_space.hub.backbones import fetch
from camo_space.hub.repos import WouldReplaceError
from camo_space.hub.sources import load_artifact
from camo_space.publishing.deployment import publish
from tests.tiny_artifacts import save_tiny, value_of

ROOT = Path(__file__).parents[2]
WRITES = "create|upload|large-files|commit/|hardware"


@pytest.fixture
def run(hub, tmp_path, monkeypatch, photo_path):
    for value, name in enumerate(["one", "one+two"]):
        save_tiny(tmp_path / "bundled" / name, value, license=RESEARCH_LICENSE)
    monkeypatch.setattr(bundled, "BUNDLED", tmp_path / "bundled")
    hub.add("books/figures", {"fox.jpg": photo_path.read_bytes()})
    photo = gallery.GalleryPhoto("fox.jpg", "A. Ranger", f"{hub.url}/books/figures/resolve/main/fox.jpg")
    monkeypatch.setattr(gallery, "PHOTOS", [photo])
    hub.sign_in("alice")

    def run(owner="alice", **options):
        lines = []
        publish(owner, report=lines.append, **options)
        return "\n".join(lines)

    return run


def space_of(hub, owner="alice"):
    return hub.repo(f"{owner}/camo-space", "space")


def settings_of(space):
    return SpaceCard(space.files["README.md"].decode()).data


def heads(hub):
    return {key: repo.head for key, repo in hub.repos.items()}


def test_the_space_pins_what_was_pushed(hub, run, tmp_path, monkeypatch):
    run()
    space, repos = (
        space_of(hub),
        {"one": hub.repo("alice/camo-space-one"), "one+two": hub.repo("alice/camo-space-one-two")},
    )
    assert len(hub.asked("/commit/")) == 3
    pins = space.files["camo_space/bundled/pins.json"]
    assert json.loads(pins) == {name: f"{repo.id}@{repo.head}" for name, repo in repos.items()}
    for repo in repos.values():
        assert (
            f"{repo.id} config.json,tensors.safetensors,README.md {repo.head}" in settings_of(space)["preload_from_hub"]
        )
    assert "A. Ranger" in json.loads(space.files["examples/credits.json"])["fox.jpg"]
    assert [path for path, content in space.files.items() if b"\0" in content] == ["examples/fox.jpg"]

    # A later commit to an artifact's repo does not reach the Space.
    repos["one+two"].commit({"tensors.safetensors": b"damaged"})
    (tmp_path / "pins.json").write_bytes(pins)
    monkeypatch.setattr(bundled, "BUNDLED", tmp_path / "nothing")
    monkeypatch.setattr(bundled, "PINS_FILE", tmp_path / "pins.json")
    assert value_of(load_artifact("one+two", Manifest, token=False)) == 1


def test_a_second_run_changes_nothing(hub, run):
    run(hardware="zerogpu")
    before = heads(hub)
    hub.requests.clear()
    assert run(hardware="zerogpu").count("unchanged") == 3
    assert heads(hub) == before
    assert not hub.asked("create|large-files|commit/|hardware")


def test_an_update_removes_old_code_and_keeps_the_owners_files(hub, run):
    run()
    space = space_of(hub)
    space.commit({"camo_space/old.py": b""}, "Deploy camo-space")
    space.commit({"examples/mine.jpg": b"\0"})
    run(hardware="t4-small")
    assert "camo_space/old.py" not in space.files
    assert {"examples/mine.jpg", "examples/fox.jpg"} <= set(space.files)
    assert space.hardware == "t4-small"


def test_examples_that_cannot_be_fetched_are_uploaded_by_a_later_run(hub, run):
    hub.fail("fox.jpg", 404, times=1)
    assert "No example photos are uploaded" in run()
    run()
    assert "examples/fox.jpg" in space_of(hub).files


def test_a_run_that_stopped_before_the_spaces_commit_can_be_repeated(hub, run):
    hub.fail("spaces/.*/commit/", 500, times=1)
    with pytest.raises(CamoSpaceError, match="error 500"):
        run()
    run()
    assert "app.py" in space_of(hub).files


def test_a_package_from_one_space_publishes_another_with_its_own_pins(hub, run, tmp_path, monkeypatch):
    run()
    for path, content in space_of(hub).files.items():
        (tmp_path / "space" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "space" / path).write_bytes(content)
    monkeypatch.setattr("camo_space.publishing.space.PROJECT", tmp_path / "space")
    monkeypatch.setattr(bundled, "BUNDLED", tmp_path / "space/camo_space/bundled")
    monkeypatch.setattr(bundled, "PINS_FILE", bundled.BUNDLED / "pins.json")
    run("lab")
    assert value_of(load_artifact("lab/camo-space-one-two", Manifest)) == 1
    assert "alice" not in str(settings_of(space_of(hub, "lab")))


def test_private(hub, run):
    assert "secret HF_TOKEN" in run("lab", private=True)
    assert all(repo.private for repo in hub.repos.values() if repo.id.startswith("lab/"))
    assert not [entry for entry in settings_of(space_of(hub, "lab"))["preload_from_hub"] if entry.startswith("lab/")]


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize(
    ("present", "expected"),
    [
        ({}, "public public public"),
        ({"-one": True}, "private private private"),
        ({"": True}, "private private private"),
        ({"-one": False}, "public public public"),
        ({"-one": False, "": True}, "public private private"),
        ({"-one": True, "": False}, "private private public"),
        ({"-one": True, "-one-two": False}, "private public private"),
    ],
)
def test_nothing_is_made_public_beside_a_private_repo_and_the_report_is_true(hub, run, present, expected, dry_run):
    keys = {
        ending: ("model" if ending else "space", f"alice/camo-space{ending}") for ending in ("-one", "-one-two", "")
    }
    for ending, private in present.items():
        hub.add(keys[ending][1], {}, keys[ending][0], private=private)
    report = run(dry_run=dry_run)
    assert re.findall(r"\((private|public)", report) == expected.split()
    assert ("HF_TOKEN" in report) == ("private" in expected.split()[:2])
    if not dry_run:
        assert ["private" if hub.repos[key].private else "public" for key in keys.values()] == expected.split()


def test_edits_on_the_hub_are_lost_only_with_replace(hub, run, tmp_path):
    run()
    repo, space = hub.repo("alice/camo-space-one"), space_of(hub)
    repo.commit({"README.md": repo.files["README.md"] + b"My notes"})
    space.commit({"examples/credits.json": b"{}"})
    space.commit({"camo_space/old.py": b""}, "Deploy camo-space")
    run()
    assert (repo.files["README.md"][-8:], space.files["examples/credits.json"]) == (b"My notes", b"{}")

    space.commit({"requirements.txt": b"torch==2.9.1"})
    hub.requests.clear()
    with pytest.raises(WouldReplaceError, match=r"alice/camo-space, someone edited requirements\.txt"):
        run()
    (tmp_path / "bundled" / "one").rename(tmp_path / "earlier")
    save_tiny(tmp_path / "bundled" / "one", 7, license=RESEARCH_LICENSE)
    with pytest.raises(WouldReplaceError, match=r"camo-space-one, someone edited README\.md"):
        run(dry_run=True)
    assert not hub.asked(WRITES)
    run(replace=True)
    assert value_of(load_artifact(repo.id, Manifest)) == 7


def test_the_space_holds_its_terms_and_no_dead_link(hub, run):
    run()
    space = space_of(hub)
    assert b"non-commercial research" in space.files[settings_of(space)["license_link"]]
    targets = {
        (page, posixpath.normpath(posixpath.join(posixpath.dirname(page), link.partition("#")[0])))
        for page in space.files
        if page.endswith(".md")
        for block in MarkdownIt().enable("table").parse(space.files[page].decode())
        for token in block.children or []
        if (link := token.attrs.get("href") or token.attrs.get("src")) and not link.startswith(("http", "#"))
    }
    assert ("README.md", "docs/hub.md") in targets
    assert [link for link in targets if link[1] not in {*space.files, *map(posixpath.dirname, space.files)}] == []


def test_a_dry_run_shows_the_plan_with_or_without_an_account(hub, run, monkeypatch):
    assert "Would push one+two to alice/camo-space-one-two" in run(dry_run=True)
    monkeypatch.delenv("HF_TOKEN")
    plan = run(dry_run=True)
    assert "not signed in" in plan
    assert "Would deploy the Space alice/camo-space" in plan
    assert not hub.asked(WRITES)


def test_a_free_plans_refusal_is_explained(hub, run):
    hub.sign_in("bob")
    with pytest.raises(CamoSpaceError, match=r"needs a subscription.*paid plan.*--hardware zerogpu"):
        run("bob")
    run("bob", hardware="zerogpu")
    assert space_of(hub, "bob").hardware == "zero-a10g"


@pytest.mark.parametrize(
    ("owner", "role", "options", "message"),
    [
        ("alice", "read", {}, "may only read"),
        ("bob", "write", {}, "cannot write under bob"),
        ("alice/space", "write", {}, "not an owner"),
        ("alice", "write", {"hardware": "gpu"}, "expected one of: zerogpu"),
    ],
)
def test_checks_come_before_uploads(hub, run, owner, role, options, message):
    hub.sign_in("alice", role)
    with pytest.raises(CamoSpaceError, match=message):
        run(owner, **options)
    assert not hub.asked(WRITES)


@pytest.mark.parametrize(
    ("repo_id", "type", "tag"),
    [
        ("alice/camo-space", "space", "portfolio"),
        ("alice/camo-space", "space", "camo-space-published-by-bob"),
        ("alice/camo-space-one-two", "model", "camo-space-prompts"),
    ],
)
def test_a_repo_that_it_did_not_make_stops_everything(hub, run, repo_id, type, tag):
    hub.add(repo_id, {"README.md": f"---\ntags: [{tag}]\n---\n".encode()}, type)
    with pytest.raises(CamoSpaceError, match=f"{repo_id} exists, and this command did not make it"):
        run()
    assert not hub.asked(WRITES)


def test_the_spaces_settings_agree_with_the_code():
    settings = SpaceCard.load(ROOT / "README.md").data
    listed = [line for line in (ROOT / "requirements.txt").read_text().splitlines() if not line.startswith("#")]
    assert listed == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    requirements = {requirement.name: requirement for requirement in map(Requirement, listed)}
    assert settings.sdk_version in requirements["gradio"].specifier
    assert settings["hf_oauth_scopes"] == ["contribute-repos"]

    preloaded = {
        catalog.Backbone(repo=repo, revision=revision): files.split(",")
        for repo, files, revision in map(str.split, settings["preload_from_hub"])
    }
    assert set(preloaded) == {catalog.DINO_SMALL, catalog.DINO_BASE, catalog.SAM_TINY, catalog.SIGLIP}
    for backbone in preloaded:
        folder = fetch(backbone)
        assert set(preloaded[backbone]) == {file.name for kind in catalog.BACKBONE_FILES for file in folder.glob(kind)}
