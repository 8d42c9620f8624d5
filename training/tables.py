"""Make the docs' tables from the reports in training/reports/: `python -m training.tables`."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from camo_space.evaluation.reports import BINARY, NAMES, SOFT
from camo_space.files import write_whole

REPORTS = Path(__file__).parent / "reports"
PAGES = [Path(__file__).parents[1] / name for name in ("README.md", "docs/results.md")]
METRICS = ("S", "E", "wF", "MAE")
RUNS = [(task, preset) for task in ("cos", "rag-seg") for preset in ("accurate", "fast")]

Rows = Iterable[Mapping[str, Any]]

_TABLE = re.compile(r"(<!-- table: ([\w-]+) -->\n)(?:\|.*\n)*")


def read(name: str) -> Any:
    return json.loads((REPORTS / f"{name}.json").read_bytes())


def seconds(group: str) -> str:
    return next(
        f"{row['mean_seconds']:.2f}" for row in read("bench") if (row["group"], row["what"]) == (group, "photo")
    )


def headline() -> Rows:
    def columns(scores: Mapping[str, Any]) -> dict[str, Any]:
        cells = ((output, name) for output in (SOFT, BINARY) for name in ("S", "wF"))
        return {f"{output.capitalize()}: {name}": scores.get(output, {}).get(name) for output, name in cells}

    for task, preset in RUNS:
        scores, group = read(f"camo-test.{task}-{preset}")["scores"], f"{task}-{preset}".removesuffix("-fast")
        yield {"": f"`{task}`, `{preset}`", **columns(scores), "Seconds a photo": seconds(group)}
    for row in read("published")["rows"]:
        yield {"": f"{row['method']}, as published", **columns({row["output"]: row})}


def beside_the_papers(output: str) -> Rows:
    for task, preset in RUNS:
        scores = read(f"camo-test.{task}-{preset}")["scores"][output]
        yield {output.capitalize(): f"`{task}`, `{preset}`", **{name: scores[name] for name in METRICS}}
    for row in read("published")["rows"]:
        if row["output"] == output:
            yield {output.capitalize(): f"{row['method']}, as published", **row}


def beside_the_recipe() -> Rows:
    names = {photo["name"] for photo in read("camo-test.rag-seg-paper")["per_photo"]}
    for preset in ("paper", "fast", "accurate"):
        photos = [photo[BINARY] for photo in read(f"camo-test.rag-seg-{preset}")["per_photo"] if photo["name"] in names]
        means = {name: fmean(photo[name] for photo in photos) for name in METRICS}
        yield {"`rag-seg`, binary mask": f"`{preset}`", "Photos": len(photos), **means}


def validation() -> Rows:
    for path in sorted(REPORTS.glob("*-val.*.json")):
        report = read(path.stem)
        settings, scores = report["settings"], report["scores"]
        if not settings.get("only"):
            yield {
                "Set": settings["data"][0],
                "Task": f"`{settings['task']}`",
                "Preset": f"`{settings['preset']}`",
                "Artifact": "".join(f"`{settings[name]}`" for name in ("model", "database") if name in settings),
                "Soft map: S": scores[SOFT]["S"],
                "Binary mask: wF": scores[BINARY]["wF"],
                "Binary mask: IoU": scores[BINARY]["IoU"],
            }


def speed() -> Rows:
    for row in read("bench"):
        yield {
            "Group": f"`{row['group']}`",
            "What": row["what"],
            "Median, s": f"{row['seconds']:.2f}",
            "Mean, s": f"{row['mean_seconds']:.2f}",
            "Times `paper`": row["times_paper"] and f"{row['times_paper']:.1f}",
            "Peak, MB": row["peak_megabytes"],
        }


def naming() -> Rows:
    for title, name in (("all 75", "cod-val.ovcos"), ("the 61 unseen", "cod-val.ovcos-unseen")):
        scores = read(name)["scores"]
        yield {"Classes": title, **scores[NAMES], **{k: v for k, v in scores[f"{SOFT}, named"].items() if k[0] == "c"}}


def rows_of(*names: str) -> Rows:
    return [row for name in names for row in read(name)["rows"]]


TABLES: dict[str, Callable[[], Rows]] = {
    "headline": headline,
    "soft-maps": lambda: beside_the_papers(SOFT),
    "binary-masks": lambda: beside_the_papers(BINARY),
    "recipe": beside_the_recipe,
    "validation": validation,
    "speed": speed,
    "naming": naming,
    "ways-of-naming": lambda: rows_of("naming"),
    "empties": lambda: rows_of("empties.cos", "empties.rag-seg"),
    "clicks": lambda: rows_of("clicks"),
    "retrieval-ablations": lambda: rows_of("retrieval-ablations"),
}


def markdown(rows: Rows) -> str:
    """The first row gives the columns."""

    def cell(value: Any) -> str:
        return f"{value:.3f}" if isinstance(value, float) else "" if value is None else str(value)

    rows = list(rows)
    headings = [name[:1].upper() + name[1:] if name.islower() else name for name in rows[0]]
    lines = [headings, ["---"] * len(headings), *([cell(row.get(name)) for name in rows[0]] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def with_tables(page: str) -> str:
    """Each table that follows a comment such as `<!-- table: speed -->`, made anew."""
    return _TABLE.sub(lambda match: match[1] + markdown(TABLES[match[2]]()), page)


if __name__ == "__main__":
    for page in PAGES:
        write_whole(page, with_tables(page.read_text("utf-8")).encode())
