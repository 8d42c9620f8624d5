import json
import os

import pytest

from camo_space import CamoSpaceError
from camo_space.outputs import OutputFile
from tests.commands import run
from tests.samples import put, put_pairs
from training import plot

TIMINGS = [{"group": "cos", "what": "photo", "mean_seconds": 0.7}]
REPORT = {
    "scores": {},
    "protocol": {},
    "settings": {"task": "cos", "preset": "fast"},
    "per_photo": [{"name": "a", "soft map": {"S": 0.8}, "binary mask": {"wF": 0.7}}],
}


def note_at(path):
    return OutputFile(path, "a note", lambda content: content.startswith(b"note"))


def test_a_new_or_empty_file_or_one_of_its_kind_is_written(tmp_path):
    (tmp_path / "link").symlink_to(put(tmp_path / "linked", "note"))
    for path in (tmp_path / "new/file", put(tmp_path / "empty", ""), put(tmp_path / "old", "note"), tmp_path / "link"):
        note_at(path).write(b"note 2")
        assert path.read_text() == "note 2"
    assert (tmp_path / "link").is_symlink()


def test_anything_else_is_kept(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe", put(tmp_path / "thesis", "mine"), tmp_path / "thesis/below"):
        with pytest.raises(CamoSpaceError, match=r"is not a (note|folder)"):
            note_at(path)


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    output = note_at(tmp_path / "late")
    put(tmp_path / "late", "mine")
    with pytest.raises(CamoSpaceError, match="is not a note"):
        output.write(b"note")


@pytest.mark.parametrize("flag", ["evaluate --json", "evaluate --cache", "bench --json"])
def test_commands_keep_other_files_and_say_so_before_any_work(tmp_path, flag):
    command, option = flag.split()
    others = [put_pairs(tmp_path, "a") / "masks/a.png", put(tmp_path / "config.json", {"scores": []})]
    for path in [*others, put(tmp_path / "other.json", REPORT if command == "bench" else TIMINGS)]:
        before = path.read_bytes()
        outcome = run(command, *([tmp_path] if command == "evaluate" else ["--only", "none"]), option, path)
        assert (outcome.code, outcome.out, path.read_bytes()) == (1, "", before)
        assert outcome.err.startswith(f"Error: {path} ")


@pytest.mark.parametrize("name", ["plot.svg", "plot.png"])
def test_the_plot_replaces_only_itself(tmp_path, name):
    inputs = put(tmp_path / "bench.json", TIMINGS), [put(tmp_path / "report.json", REPORT)]
    for _ in range(2):
        plot.main(*inputs, tmp_path / name)
    with pytest.raises(CamoSpaceError, match="is not this plot"):
        plot.main(*inputs, put(tmp_path / name, "<svg>mine</svg>"))
    with pytest.raises(CamoSpaceError, match=r"ends in \.svg or \.png"):
        plot.main(*inputs, inputs[0])
    assert json.loads(inputs[0].read_text()) == TIMINGS
