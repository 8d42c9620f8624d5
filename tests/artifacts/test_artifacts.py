import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from huggingface_hub import ModelCard
from huggingface_hub.utils import validate_repo_id
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from camo_space import CamoSpaceError
from camo_space.artifacts.cards import describe, one_line, render_card
from camo_space.artifacts.licenses import RESEARCH_LICENSE
from camo_space.artifacts.manifests import DatabaseManifest, Manifest, PromptsManifest, Score
from camo_space.artifacts.storage import save_artifact
from camo_space.files import check_new_folder
from camo_space.hub import bundled
from camo_space.hub.ids import HubId
from camo_space.hub.sources import load_artifact
from tests.tiny_artifacts import MANIFEST, contents, save_tiny, value_of


@pytest.fixture
def folder(tmp_path):
    return save_tiny(tmp_path / "données")


def test_what_is_saved_is_loaded(tmp_path):
    tensors = {"turned": np.arange(6, dtype=np.float16).reshape(2, 3).T, "scalar": np.array(7)}
    folder = save_artifact(tmp_path / "new" / "artifact", MANIFEST, tensors)
    for source in (folder, str(folder), folder / "config.json"):
        artifact = load_artifact(source, PromptsManifest)
        assert artifact.manifest == MANIFEST
        assert not artifact.from_hub
        for name, tensor in tensors.items():
            np.testing.assert_array_equal(artifact.tensors[name], tensor, strict=True)
    assert sorted(contents(folder)) == ["README.md", "config.json", "tensors.safetensors"]
    assert list(folder.parent.iterdir()) == [folder]


def test_a_manifest_saved_by_a_windows_editor_loads(folder):
    manifest = folder / "config.json"
    manifest.write_text(manifest.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load_artifact(folder, PromptsManifest).manifest == MANIFEST


def manifest_with(**changes):
    return json.dumps(MANIFEST.model_dump() | changes).encode()


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", b"{", "not JSON"),
        ("config.json", b"[" * 100_000, "not JSON"),
        ("config.json", b'{"model_type": "bert"}', "no format version"),
        ("config.json", manifest_with(format_version=3), "format version 3.*Upgrade"),
        ("config.json", manifest_with(kind="database"), "kind 'database'.*kind 'prompts'"),
        ("config.json", manifest_with(design={"clip": {"repo": "a/b"}, "depth": 999}), "'design.depth' is wrong"),
        ("config.json", manifest_with(run="code"), "'run' is wrong"),
        ("config.json", b" " * 2_100_000, "limit is 2 MB"),
        ("config.json", None, "no config.json"),
        ("tensors.safetensors", None, "no tensors.safetensors"),
        ("tensors.safetensors", b"", "cut off"),
        ("tensors.safetensors", safetensors.numpy.save({"w": np.ones(9)})[:-5], "cut off"),
        ("tensors.safetensors", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("tensors.safetensors", safetensors.numpy.save({"w": np.array([1, np.nan])}), "'w'.*not finite"),
        ("tensors.safetensors", safetensors.numpy.save({"w": np.array([np.inf], np.float16)}), "'w'.*not finite"),
        ("tensors.safetensors", safetensors.torch.save({"w": torch.ones(2, dtype=torch.bfloat16)}), "of type"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_artifact_is_refused_by_name(folder, file, content, message):
    (folder / file).unlink()
    if content is not None:
        (folder / file).write_bytes(content)
    with pytest.raises(CamoSpaceError, match=f"données.*{message}"):
        load_artifact(folder, PromptsManifest)


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    with pytest.raises(CamoSpaceError, match="not finite"):
        save_tiny(tmp_path / "a", value=np.nan)
    with pytest.raises(CamoSpaceError, match=r"'data\.0' is wrong"):
        save_tiny(tmp_path / "a", data=["x" * 501])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("source", ["", "codd", "./missing/folder", "x" * 5000, "a\0b", Path("missing"), 7])
def test_a_source_that_leads_nowhere_is_explained(source):
    with pytest.raises(CamoSpaceError, match="folder"):
        load_artifact(source, DatabaseManifest)


def test_a_bundled_name_wins_over_a_folder_and_says_so(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(bundled, "BUNDLED", save_tiny(tmp_path / "bundled" / "same", value=1).parent)
    monkeypatch.chdir(save_tiny(tmp_path / "same", value=2).parent)
    assert value_of(load_artifact("same", Manifest)) == 1
    assert "write ./same" in caplog.text
    assert value_of(load_artifact("./same", Manifest)) == 2


def test_nothing_is_overwritten(folder, tmp_path):
    before = contents(folder)
    for taken in (folder, folder / "config.json"):
        with pytest.raises(CamoSpaceError, match="already exists"):
            save_tiny(taken, value=2)
    with pytest.raises(CamoSpaceError, match="Could not write"):
        check_new_folder(folder / "config.json" / "inside")
    assert contents(folder) == before
    (tmp_path / "empty").mkdir()
    assert contents(save_tiny(tmp_path / "empty")) == before


def test_of_rival_writers_one_wins_whole(tmp_path):
    with ThreadPoolExecutor(6) as pool:
        attempts = [pool.submit(save_tiny, tmp_path / "out", value) for value in range(6)]
    (winner,) = [value for value, attempt in enumerate(attempts) if attempt.exception() is None]
    assert all(isinstance(attempt.exception(), CamoSpaceError | None) for attempt in attempts)
    assert value_of(load_artifact(tmp_path / "out", Manifest)) == winner


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_kill_while_writing_leaves_no_half_artifact(tmp_path):
    script = (
        "import os, sys; from tests.tiny_artifacts import save_tiny;"
        "os.fsync = lambda _: os.kill(os.getpid(), 9); save_tiny(sys.argv[1])"
    )
    killed = subprocess.run([sys.executable, "-c", script, tmp_path / "out"], cwd=Path(__file__).parents[2])
    assert killed.returncode == -signal.SIGKILL
    assert not (tmp_path / "out").exists()
    assert value_of(load_artifact(save_tiny(tmp_path / "out"), Manifest)) == 1


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (" alice/moths\n", HubId("alice/moths")),
        ("alice/moths@v1.0", HubId("alice/moths", "v1.0")),
        ("alice/moths@refs/pr/3", HubId("alice/moths", "refs/pr/3")),
        ("https://huggingface.co/alice/moths/", HubId("alice/moths")),
        ("hf.co/alice/moths/tree/main", HubId("alice/moths", "main")),
    ],
)
def test_hub_ids_as_people_paste_them(typed, expected):
    assert HubId.parse(typed) == expected


@pytest.mark.parametrize("typed", ["", "moths", "/tmp/db", "../db", "a/b/c", "a/b@", "a/b@../../c", "a b/c", "é/b"])
def test_other_text_is_no_hub_id(typed):
    with pytest.raises(CamoSpaceError, match="not a Hub id"):
        HubId.parse(typed)


@given(st.text("ab1_-.é ", max_size=5), st.text("ab1_-.", max_size=4), st.sampled_from(["", ".git", "a" * 94]))
def test_a_hub_id_is_what_the_client_takes_for_one(owner, name, ending):
    text = f"{owner}/{name}{ending}".strip()
    try:
        validate_repo_id(text)
        assert text.isascii()
    except (ValueError, AssertionError):
        with pytest.raises(CamoSpaceError):
            HubId.parse(text)
    else:
        assert HubId.parse(text) == HubId(text)


def markup_of(card):
    """The card's structure as a Markdown renderer sees it, and its words."""
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(ModelCard(card).text)
    tokens = [token for block in blocks for token in block.children or [block]]
    words = [token.content for token in tokens if token.type == "text"]
    return [token.type for token in tokens if token.type != "text"], words


def card_with(text):
    score = Score(data=text, photos=3, output=text, metrics={text: 0.5})
    return render_card(MANIFEST.model_copy(update={"data": [text], "scores": [score]}))


MARKUP = [
    "<img src=x>",
    "![a](b)",
    "**",
    "_",
    "`",
    "|",
    "\n",
    "\n---\n",
    "# ",
    "1. ",
    "- ",
    "&lt;",
    "\\",
    "{{ 1 }}",
    "é",
]


@given(st.lists(st.sampled_from([*MARKUP, "moth", " "]), min_size=1, max_size=5).map("".join).filter(str.strip))
def test_a_users_text_stays_text_on_a_card(text):
    structure, words = markup_of(card_with(text))
    assert structure == markup_of(card_with("plain"))[0]
    assert one_line(text) in words
    licensed = render_card(MANIFEST.model_copy(update={"license": text}))
    assert markup_of(licensed)[0] == markup_of(render_card(MANIFEST.model_copy(update={"license": "mit"})))[0]


def test_a_description_cannot_drive_a_terminal():
    assert "Data: red [31m title" in describe(MANIFEST.model_copy(update={"data": ["red\x1b[31m\ntitle"]})).splitlines()


@pytest.mark.parametrize("name", bundled.bundled_sources())
def test_a_bundled_artifact_states_its_data_terms_and_paper(name):
    manifest = load_artifact(name, Manifest).manifest
    card = ModelCard(render_card(manifest))
    assert manifest.data
    assert (card.data.license, card.data["license_name"]) == ("other", RESEARCH_LICENSE)
    assert "non-commercial research and teaching" in card.text
    paper = {"database": "First RAG, Second SEG", "clicks": "SAM 2"}.get(manifest.kind, "Cascaded Vision Language")
    assert paper in card.text
    assert "non-commercial research and teaching" in (bundled.BUNDLED / name / "LICENSE").read_text()
