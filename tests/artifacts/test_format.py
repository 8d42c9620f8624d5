"""Checksums, and the artifacts of earlier versions."""

import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from camo_space import CamoSpaceError
from camo_space.artifacts.manifests import Manifest
from camo_space.artifacts.storage import restated_files, save_artifact, tensors_digest
from camo_space.hub.bundled import BUNDLED, bundled_sources
from camo_space.hub.sources import load_artifact
from tests.tiny_artifacts import contents, save_tiny

DINO = {"repo": "facebook/dinov2-small", "revision": "ed25f3a31f01632728cabb09d1542f84ab7b0056"}
COMMON = {"format_version": 1, "data": ["Moths"], "license": "cc-by-4.0", "scores": []}
CURVE = {"midpoint": 0.5, "slope": 12.0, "positives": 0, "negatives": 0}

# As 0.2.0 wrote them.
VERSION_1 = {
    "database": {
        "recipe": "fitted",
        "space": {"encoder": DINO, "layer": "last", "unit_length": True},
        "build_size": 448,
        "query_size": 448,
        "pairs": 6,
        "sizes": [128, 256],
        "default_size": 256,
        "domains": [],
        "threshold": 0.45,
        "calibration": CURVE,
        "clustering": {"iterations": 6, "seed": 1234},
    },
    "prompts": {
        "design": {"clip": DINO, "depth": 3, "first_block": 9, "pool_bias": True, "templates": ["a {}."]},
        "seen_classes": ["owl"],
        "vocabulary": ["owl", "moth"],
        "trained_parts": ["injectors"],
        "training": {"seed": 0},
    },
}


def edit(folder, **changes):
    fields = json.loads((folder / "config.json").read_bytes()) | changes
    kept = {name: value for name, value in fields.items() if value is not None}
    (folder / "config.json").write_text(json.dumps(kept, sort_keys=True))


@pytest.mark.parametrize(
    ("kind", "constants"),
    [
        ("database", {"kernel_sharpness": 3, "linear_weight": 0.1, "least_patches": 1}),
        ("prompts", {"fit_margin": 0.04, "close_weight": 2}),
    ],
)
def test_version_1_opens_whole_and_is_saved_as_version_2(tmp_path, kind, constants):
    old, written = tmp_path / "old", COMMON | {"kind": kind} | VERSION_1[kind]
    old.mkdir()
    (old / "config.json").write_text(json.dumps(written))
    (old / "tensors.safetensors").write_bytes(safetensors.numpy.save({"w": np.arange(5.0)}))
    before = contents(old)
    artifact = load_artifact(old, Manifest)
    assert artifact.digest == hashlib.sha256(before["tensors.safetensors"]).hexdigest()
    assert contents(old) == before

    new = save_artifact(tmp_path / "new", artifact.manifest, artifact.tensors)
    stored, expected = json.loads((new / "config.json").read_bytes()), written | constants | {"format_version": 2}
    assert {name: stored[name] for name in expected} == expected
    assert stored["tensors_sha256"] == artifact.digest == tensors_digest(artifact.tensors)
    assert load_artifact(new, Manifest).fingerprint == artifact.fingerprint


def test_a_database_with_zeroed_bytes_is_refused_by_name(tmp_path):
    folder = shutil.copytree(BUNDLED / "cod", tmp_path / "moths")
    with (folder / "tensors.safetensors").open("r+b") as file:
        file.seek(3_000_000)
        file.write(bytes(4096))
    with pytest.raises(CamoSpaceError, match=r"moths is damaged: its tensors\.safetensors does not match"):
        load_artifact(folder, Manifest)


@given(place=st.floats(0, 1, exclude_max=True), bit=st.integers(0, 7))
def test_no_flipped_bit_in_the_tensors_passes(tmp_path_factory, place, bit):
    file = save_tiny(tmp_path_factory.mktemp("flipped")) / "tensors.safetensors"
    content = bytearray(file.read_bytes())
    content[int(place * len(content))] ^= 1 << bit
    file.write_bytes(content)
    with pytest.raises(CamoSpaceError, match="damaged"):
        load_artifact(file, Manifest)


def test_descriptions_may_be_edited_but_settings_only_on_purpose(tmp_path):
    folder = save_tiny(tmp_path / "moths")
    before = load_artifact(folder, Manifest).fingerprint
    edit(folder, data=["Moths of Fife"], license="mit", close_weight=2)
    assert load_artifact(folder, Manifest).fingerprint == before
    edit(folder, fit_margin=0.05)
    with pytest.raises(CamoSpaceError, match=r'moths do not match.*delete the line "settings_sha256"'):
        load_artifact(folder, Manifest)
    edit(folder, settings_sha256=None)
    assert load_artifact(folder, Manifest).fingerprint != before
    edit(folder, tensors_sha256=None)
    with pytest.raises(CamoSpaceError, match="checksum"):
        load_artifact(folder, Manifest)


@pytest.mark.parametrize("name", bundled_sources())
def test_a_bundled_artifacts_files_follow_from_its_manifest(name):
    for file, content in restated_files(BUNDLED / name).items():
        assert (BUNDLED / name / file).read_bytes() == content, "python -m camo_space.artifacts camo_space/bundled/*/"


WITHOUT_THE_CLIENT = """
import sys
sys.modules.update(dict.fromkeys(["huggingface_hub", "httpx2", "jinja2", "markupsafe", "yaml"]))
import camo_space.hub.backbones, camo_space.hub.pull
from camo_space.artifacts.manifests import Manifest
from camo_space.hub.sources import load_artifact

for source in ("cod", sys.argv[1], "alice/moths"):
    print(load_artifact(source, Manifest).manifest.kind)
"""


def test_local_artifacts_load_without_the_hubs_client(tmp_path):
    command = [sys.executable, "-c", WITHOUT_THE_CLIENT, save_tiny(tmp_path / "mine")]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.stdout.split() == ["database", "prompts"], done.stderr
    assert "alice/moths is not a folder here, and without huggingface_hub" in done.stderr
