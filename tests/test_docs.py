import json
import re
from pathlib import Path

import pytest

from camo_space import pipeline
from training import tables

ROOT = Path(__file__).parents[1]
SCORED = [path for path in sorted(tables.REPORTS.glob("*.json")) if "per_photo" in json.loads(path.read_bytes())]


@pytest.mark.parametrize("page", tables.PAGES, ids=lambda page: page.name)
def test_the_tables_are_those_of_the_reports(page):
    text = page.read_text("utf-8")
    assert "<!-- table:" in text and tables.with_tables(text) == text, "Run `python -m training.tables`."


@pytest.mark.parametrize("path", [path for path in SCORED if "polyps" not in path.name], ids=lambda path: path.stem)
def test_each_report_scored_what_ships_on_a_listed_split(path):
    report = json.loads(path.read_bytes())
    settings = report["settings"]
    chosen = {name: settings[name] for name in ("task", "preset", "database", "model") if name in settings}
    assert pipeline(**chosen, device="cpu").fingerprint == settings["fingerprint"], "Run training/measure.sh."
    listed = (ROOT / "training" / "splits" / f"{settings['data'][0]}.txt").read_text().splitlines()
    assert {photo["name"] for photo in report["per_photo"]} <= set(listed)


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_no_link_is_dead(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
