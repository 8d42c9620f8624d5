import json

import pytest

from camo_space import CamoSpaceError
from camo_space.cli import main
from training import plot


def test_bench_reports_medians_and_memory(tmp_path, pairs_folder, capsys):
    photos = tmp_path / "photos"
    photos.mkdir()
    for path in sorted((pairs_folder / "images").iterdir())[:2]:
        (photos / path.name).write_bytes(path.read_bytes())
    with pytest.raises(SystemExit) as stop:
        main(["bench", "--only", "rag-seg", "--photos", str(photos), "--json", str(tmp_path / "rows.json")])
    rows = json.loads((tmp_path / "rows.json").read_text())
    assert stop.value.code == 0 and "slider" in capsys.readouterr().out
    assert [(row["what"], row["runs"]) for row in rows] == [("photo", 2), ("click", 5), ("slider", 5)]
    assert all(row["seconds"] > 0 and row["times_paper"] is None for row in rows)
    assert 100 < rows[0]["peak_megabytes"] < 800


def test_the_plot_counts_the_photos_that_all_reports_hold(tmp_path):
    def written(name, content):
        (tmp_path / name).write_text(json.dumps(content))
        return tmp_path / name

    def report(preset, names):
        photos = [{"name": name, "soft map": {"S": 0.9}, "binary mask": {"wF": 0.8}} for name in names]
        return written(f"{preset}.json", {"settings": {"task": "cos", "preset": preset}, "per_photo": photos})

    reports = [report("fast", "abc"), report("accurate", "bcd")]
    rows = [{"group": group, "what": "photo", "mean_seconds": 1.0} for group in ("cos", "cos-accurate")]
    plot.main(written("bench.json", rows), reports, tmp_path / "plot.svg")
    assert all(text in (tmp_path / "plot.svg").read_text() for text in ("(2 photos)", "cos, accurate"))
    with pytest.raises(CamoSpaceError, match="cos-accurate"):
        plot.main(written("bench.json", rows[:1]), reports, tmp_path / "plot.svg")


def test_an_unknown_group_is_named(capsys):
    with pytest.raises(SystemExit):
        main(["bench", "--only", "everything"])
    assert "no group 'everything'" in capsys.readouterr().err
