import json

import pytest

from camo_space.cli import main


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
    assert 200 < rows[0]["peak_megabytes"] < 1500


def test_an_unknown_group_is_named(capsys):
    with pytest.raises(SystemExit):
        main(["bench", "--only", "everything"])
    assert "no group 'everything'" in capsys.readouterr().err
