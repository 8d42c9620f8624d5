"""`camo-space export`, and its folder in an environment that holds only the packages that it lists."""

import csv
import importlib.metadata
import os
import subprocess
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement
from PIL import Image

from camo_space import pipeline
from camo_space.hub.bundled import BUNDLED
from tests.commands import run

pytestmark = pytest.mark.skipif(os.name == "nt", reason="links packages into an environment")


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "kit"
    assert run("export", "--out", folder, "--database", BUNDLED / "sod").code == 0
    return folder


@pytest.fixture(scope="module")
def python(kit, tmp_path_factory):
    """Runs the Python of a new environment, into which the listed packages and their own needs are linked."""
    home = tmp_path_factory.mktemp("laptop")
    venv.create(home / "venv", symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": home / "venv"}))
    wanted, seen = [Requirement(line) for line in (kit / "requirements.txt").read_text().splitlines()], set()
    while wanted:
        if (need := wanted.pop()).name in seen or (need.marker and not need.marker.evaluate({"extra": ""})):
            continue
        seen.add(need.name)
        package = importlib.metadata.distribution(need.name)
        wanted += map(Requirement, package.requires or ())
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(package.locate_file(top))

    def call(*arguments, **variables):
        environment = {"HOME": str(home), "HF_HUB_OFFLINE": "1", **variables}
        command = [home / "venv" / "bin" / "python", *map(str, arguments)]
        return subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True)

    assert "No module named 'torch'" in call("-c", "import torch").stderr
    return call


@pytest.mark.parametrize("task", ["cos", "ovcos", "rag-seg"])
def test_the_command_gives_the_full_install_s_masks(kit, python, photo_path, tmp_path, task):
    settings = {"database": kit / "database"} if task == "rag-seg" else {}
    options = {"labels": "a small animal, a grand piano"} if task == "ovcos" else {}
    flags = [part for name, value in (settings | options).items() for part in (f"--{name}", value)]
    done = python(kit, "segment", photo_path, "--task", task, *flags, "--out", tmp_path / "out", "--overlays", "--coco")
    assert done.returncode == 0, done.stderr
    with (tmp_path / "out" / "results.csv").open(encoding="utf-8-sig") as table:
        (row,) = csv.DictReader(table)
    expected = pipeline(task, device="cpu", **settings)(photo_path, **options)
    assert expected.found and np.array_equal(np.asarray(Image.open(tmp_path / "out" / row["mask"])) > 0, expected.mask)


def test_the_library_takes_clicks(kit, python, photo_path):
    script = (
        f"from camo_space import pipeline; print(pipeline()({str(photo_path)!r}, points=[(9, 9, True)]).mask[9, 9])"
    )
    assert python("-c", script, PYTHONPATH=kit, CAMO_SPACE_CACHE=kit).stdout == "True\n"


@pytest.mark.parametrize(("preset", "advice"), [("accurate", "camo-space export"), ("paper", "need torch")])
def test_what_was_not_exported_is_refused_plainly(kit, python, photo_path, tmp_path, preset, advice):
    task = "rag-seg" if preset == "paper" else "cos"
    done = python(kit, "segment", photo_path, "--task", task, "--preset", preset, "--out", tmp_path / "out")
    assert done.returncode == 1 and advice in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--task", "rag-seg", "--preset", "paper"], "only with torch"),
        (["--task", "cos", "--database", "sod"], "apply"),
    ],
)
def test_a_wrong_export_writes_nothing(tmp_path, arguments, message):
    assert message in run("export", "--out", tmp_path / "kit", *arguments).err and not any(tmp_path.iterdir())


def test_an_export_replaces_nothing(kit):
    assert "already exists" in run("export", "--out", kit).err
