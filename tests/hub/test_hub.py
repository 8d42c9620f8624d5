"""Pulling, pushing and listing, with the real client against the loopback Hub."""

import json
import time

import pytest
from huggingface_hub import ModelCard, constants, hf_hub_download

from camo_space import CamoSpaceError
from camo_space.artifacts import layout
from camo_space.artifacts.catalog import Backbone
from camo_space.artifacts.manifests import Manifest, PromptDesign
from camo_space.hub.backbones import fetch
from camo_space.hub.ids import HubId
from camo_space.hub.listing import list_databases
from camo_space.hub.sources import load_artifact
from camo_space.publishing.artifacts import check_can_push, push_artifact, push_files
from tests.tiny_artifacts import MANIFEST, contents, save_tiny, value_of

REPO = "alice/moths"


@pytest.fixture(autouse=True)
def no_waiting_between_retries(monkeypatch):
    sleep = time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: sleep(seconds / 1000))


@pytest.fixture
def first(tmp_path):
    return save_tiny(tmp_path / "first", value=1)


@pytest.fixture
def second(tmp_path):
    return save_tiny(tmp_path / "second", value=2)


def pull(source=REPO, **options):
    return value_of(load_artifact(source, Manifest, **options))


def test_a_pull_fetches_only_the_artifacts_own_files(hub, first):
    hub.add(REPO, contents(first) | {"index.faiss": b"\0", "model.py": b"", "weights.pkl": b"\0"})
    artifact = load_artifact(REPO, Manifest)
    assert (artifact.digest, artifact.from_hub) == (load_artifact(first, Manifest).digest, True)
    assert artifact.card == (first / "README.md").read_text()
    assert {request.path.split("/")[-1] for request in hub.asked("/resolve/")} == set(contents(first))


def test_revisions(hub, first, second):
    repo = hub.add(REPO, first)
    old = repo.refs["v1"] = repo.head
    assert pull() == 1
    repo.commit(contents(second))
    assert (pull(), pull(f"{REPO}@v1")) == (2, 1)
    hub.requests.clear()
    assert pull(f"{REPO}@{old}") == 1
    assert not hub.requests
    with pytest.raises(CamoSpaceError, match="moths@v2 from the Hub: that revision does not exist"):
        pull(f"{REPO}@v2")


@pytest.mark.parametrize(
    ("outage", "message"),
    [
        ("stopped", "unreachable"),
        ("offline", "offline mode"),
        (429, "rate limit"),
        (503, "503"),
        ("cut", "cut off"),
        ("page", "unreachable"),
    ],
)
def test_in_an_outage_the_cache_serves_or_the_message_says_why(hub, first, monkeypatch, outage, message):
    hub.add(REPO, first)
    pull()
    if outage == "stopped":
        hub.stop()
    elif outage == "offline":
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    else:
        hub.fail("", outage)
    assert pull() == 1
    hub.empty_cache()
    with pytest.raises(CamoSpaceError, match=f"{REPO}.*{message}"):
        pull()


def test_a_cut_off_download_is_never_used(hub, first):
    hub.add(REPO, first)
    hub.fail("GET .*safetensors", "cut")
    with pytest.raises(CamoSpaceError, match="cut off"):
        pull()
    hub.faults.clear()
    hub.fail("GET .*safetensors", "cut", times=1)
    assert pull() == 1


@pytest.mark.parametrize("file", ["config.json", "tensors.safetensors"])
@pytest.mark.parametrize(("version", "pinned"), [(1, False), (2, False), (2, True)])
def test_a_damaged_cached_copy_is_fetched_again(hub, first, file, version, pinned):
    if version == 1:
        (first / "config.json").write_text(json.dumps(MANIFEST.model_dump() | {"format_version": 1}))
    head = hub.add(REPO, first).head
    pull()
    (cached,) = hub.cache.glob(f"*moths/snapshots/*/{file}")
    cached.resolve().chmod(0o644)
    cached.write_bytes(cached.read_bytes()[:-16] + bytes(16))
    assert pull(f"{REPO}@{head}" if pinned else REPO) == 1
    hub.stop()
    assert pull() == 1


BACKBONE = {"config.json": b"{}", "model.safetensors": bytes(1000), "modeling.py": b""}


@pytest.mark.parametrize("fault", ["cut", 503])
def test_a_backbone_whose_download_keeps_failing_is_explained_and_finished_later(hub, capsys, fault):
    hub.add("alice/net", BACKBONE)
    hub.fail("GET .*safetensors", fault)
    for _ in range(2):
        with pytest.raises(CamoSpaceError, match=r"download the model alice/net.*(cut off|503)"):
            fetch(Backbone(repo="alice/net"))
    hub.faults.clear()
    assert sorted(contents(fetch(Backbone(repo="alice/net")))) == ["config.json", "model.safetensors"]
    assert "Downloading the model alice/net" in capsys.readouterr().err
    hub.stop()
    fetch(Backbone(repo="alice/net"))
    assert not capsys.readouterr().err


def test_a_backbone_that_another_program_fetched_in_part_is_completed(hub):
    backbone = Backbone(repo="alice/net", revision=hub.add("alice/net", BACKBONE).head)
    hf_hub_download("alice/net", "config.json")
    assert (fetch(backbone) / "model.safetensors").read_bytes() == bytes(1000)


@pytest.mark.parametrize(
    ("repo", "message"), [("alice/gone", "does not exist"), ("a b/c/d", "neither"), ("alice/code", "no safetensors")]
)
def test_a_backbone_that_cannot_be_had_is_explained(hub, repo, message):
    hub.add("alice/code", {"config.json": b"{}", "weights.pkl": b"\0"})
    with pytest.raises(CamoSpaceError, match=message):
        fetch(Backbone(repo=repo))


def test_a_damaged_update_leaves_the_good_copy_for_offline_use(hub, first):
    repo = hub.add(REPO, first)
    pull()
    repo.commit({"tensors.safetensors": b"damaged"})
    with pytest.raises(CamoSpaceError, match=f"{REPO} is damaged"):
        pull()
    hub.stop()
    assert pull() == 1


def test_refusals_say_which(hub, first):
    hub.add("alice/private", first, private=True)
    hub.add("alice/gated", first, gated=True)
    hub.add("alice/bert", {"config.json": b"{}", "model.safetensors": b"\0"})
    for source, token, message in [
        ("alice/missing", None, "does not exist, or it is private.*sign in"),
        ("alice/private", hub.token("bob"), "your account has no access"),
        ("alice/private", "hf_expired", "rejected the token"),
        ("alice/gated", None, "gated"),
        ("alice/bert", None, "not a camo-space artifact"),
    ]:
        with pytest.raises(CamoSpaceError, match=f"{source}.*{message}"):
            pull(source, token=token)
    hub.fail("", 403)
    with pytest.raises(CamoSpaceError, match=r"forbids it \(403\)"):
        pull()


def test_size_is_checked_before_any_download(hub, first, monkeypatch):
    monkeypatch.setitem(layout.MAX_BYTES, "tensors.safetensors", 1_000_000)
    hub.add(REPO, contents(first) | {"tensors.safetensors": bytes(1_500_000)})
    with pytest.raises(CamoSpaceError, match=r"1\.5 MB, and the limit is 1 MB"):
        pull()
    assert not hub.asked("/resolve/")


def test_a_visitor_gets_neither_the_machines_token_nor_its_cache(hub, first):
    pinned = f"{REPO}@{hub.add(REPO, first, private=True).head}"
    hub.sign_in("alice")
    assert pull() == 1
    hub.requests.clear()
    for reachable in (True, False):
        if not reachable:
            hub.stop()
        for token in (False, "", hub.token("bob")):
            for source in (REPO, pinned):
                with pytest.raises(CamoSpaceError, match="private" if reachable else "unreachable"):
                    pull(source, token=token)
    assert {request.user for request in hub.requests} == {None, "bob"}


def test_a_visitors_private_repo_is_not_left_in_the_cache(hub, first):
    pinned = f"{REPO}@{hub.add(REPO, first, private=True).head}"
    assert pull(token=hub.token("alice")) == 1
    assert not list(hub.cache.glob("*alice*"))
    with pytest.raises(CamoSpaceError, match="private"):
        pull(pinned)


def test_a_visitor_cannot_name_a_path(hub, first, monkeypatch):
    monkeypatch.chdir(first.parent.parent)
    relative = f"{first.parent.name}/first"
    assert pull(relative) == 1
    for source, token in [(str(first), False), (relative, False), (HubId.parse(relative), None)]:
        with pytest.raises(CamoSpaceError, match=r"not a Hub id|does not exist"):
            pull(source, token=token)


def test_a_push_is_one_commit_of_the_artifact_alone(hub, first, second):
    hub.sign_in("alice")
    (first / "held-out.jpg").write_bytes(b"a private photo")
    before = contents(first)
    pin = push_artifact(first, REPO, license="CC-BY-4.0")
    repo = hub.repo(REPO)
    assert pin == HubId(REPO, repo.head)
    assert len(hub.asked("/commit/")) == len(hub.asked("PUT /large-files/")) == 1
    assert sorted(repo.files) == [".gitattributes", "LICENSE", "README.md", "config.json", "tensors.safetensors"]
    card = ModelCard(repo.files["README.md"].decode())
    assert card.data.license == json.loads(repo.files["config.json"])["license"] == "cc-by-4.0"
    assert f'prompts="{REPO}"' in card.text
    assert contents(first) == before

    assert push_artifact(first, REPO, license="cc-by-4.0") == pin
    push_artifact(second, REPO, license="cc-by-4.0", replace=True)
    assert (pull(), pull(pin)) == (2, 1)


def test_an_artifact_of_a_local_backbone_is_not_pushed(hub, tmp_path):
    local = save_tiny(tmp_path / "local", design=PromptDesign(clip=Backbone(repo=str(tmp_path)), depth=1))
    with pytest.raises(CamoSpaceError, match="which no one else has"):
        push_artifact(local, REPO, license="mit", token=hub.token("alice"))
    assert not hub.repos


def test_a_visitor_pushes_as_themselves_or_not_at_all(hub, first):
    hub.sign_in("alice")
    for signed_out in (False, ""):
        with pytest.raises(CamoSpaceError, match="not signed in"):
            push_artifact(first, REPO, license="mit", token=signed_out)
    push_artifact(first, "bob/moths", license="mit", token=hub.token("bob"), private=True)
    assert hub.repo("bob/moths").private
    assert "alice" not in {request.user for request in hub.requests}


@pytest.mark.parametrize(
    ("repo_id", "token", "options", "message"),
    [
        (REPO, None, {}, "not signed in"),
        (REPO, "hf_expired", {}, "rejected the token"),
        (REPO, "hf_alice_read", {}, "may only read"),
        (REPO, "hf_bob_write", {}, "bob, who cannot write under alice"),
        ("moths", "hf_alice_write", {}, "owner/repo"),
        (f"{REPO}@v1", "hf_alice_write", {}, "names a revision"),
        (REPO, "hf_alice_write", {"license": None}, "No licence was stated"),
        (REPO, "hf_alice_write", {"license": "cc-by-9"}, "does not know the licence cc-by-9"),
        ("alice/thesis", "hf_alice_write", {}, "did not make it"),
        ("alice/database", "hf_alice_write", {}, "did not make it"),
        ("alice/public", "hf_alice_write", {"private": True}, "is public"),
    ],
)
def test_a_refused_push_writes_nothing(hub, first, repo_id, token, options, message):
    hub.add("alice/thesis", {"README.md": b"Mine"})
    hub.add("alice/database", {"README.md": b"---\ntags: [camo-space, camo-space-database]\n---\n"})
    hub.add("alice/public", first)
    with pytest.raises(CamoSpaceError, match=message):
        push_artifact(first, repo_id, token=token, **{"license": "mit"} | options)
    assert not hub.asked("create|upload|large-files|commit")


@pytest.mark.parametrize(
    ("step", "fault", "message"),
    [
        ("PUT", 403, "forbids"),
        ("PUT", 500, "error 500"),
        ("/commit/", 429, "rate limit"),
        ("preupload", "cut", "cut off"),
    ],
)
def test_a_failed_push_leaves_no_part_and_can_be_repeated(hub, first, step, fault, message):
    hub.sign_in("alice")
    hub.fail(step, fault)
    with pytest.raises(CamoSpaceError, match=message):
        push_artifact(first, "lab/moths", license="mit")
    assert list(hub.repo("lab/moths").files) == [".gitattributes"]
    hub.faults.clear()
    assert pull(push_artifact(first, "lab/moths", license="mit")) == 1


@pytest.mark.parametrize("existed", [True, False])
def test_a_push_never_lands_on_a_change_that_it_has_not_seen(hub, first, existed):
    if existed:
        hub.add(REPO, first)
    destination = check_can_push(REPO, hub.token("alice"), replace=True)
    repo = hub.repo(REPO) if existed else hub.add(REPO, {})
    rival = repo.commit({"README.md": b"Mine"})
    with pytest.raises(CamoSpaceError, match="someone else changed"):
        push_files(destination, contents(first))
    assert repo.head == rival


def test_listing_follows_pages_and_leaves_out_what_is_no_database(hub, first):
    card = {"README.md": b"---\ntags: [camo-space-database]\nlicense: mit\n---\n"}
    public = [f"alice/db-{number}" for number in range(5)]
    for repo_id in public:
        hub.add(repo_id, contents(first) | card)
    hub.add("alice/private", contents(first) | card, private=True)
    hub.add("bob/only-the-tag", card)
    hub.add("bob/prompts", first)
    hub.sign_in("alice")

    assert [(found.repo_id, found.license) for found in list_databases(token=False)] == [(id, "mit") for id in public]
    hub.requests.clear()
    assert len(list_databases(token=False)) == 5
    assert not hub.requests
    assert [found.repo_id for found in list_databases()] == [*public, "alice/private"]
    assert [found.repo_id for found in list_databases(search="db-3")] == ["alice/db-3"]
    assert len(list_databases(limit=3)) == 3
    hub.fail("", 429)
    with pytest.raises(CamoSpaceError, match="rate limit"):
        list_databases()
