"""Draw accuracy against time: `python -m training.plot BENCH.json REPORT.json... --out FILE.svg`."""

import io
import json
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer
from matplotlib import rc_context
from matplotlib.figure import Figure

from camo_space.errors import CamoSpaceError
from camo_space.evaluation.reports import BINARY, SOFT
from camo_space.outputs import OutputFile
from training import runs

COLOURS = {"cos": "#047857", "rag-seg": "#b45309", "ovcos": "#1d4ed8"}
MARKS = {"fast": "o", "accurate": "^", "paper": "s"}
PANELS = ((SOFT, "S", "S-measure, soft map"), (BINARY, "wF", "Weighted F, binary mask"))
TICKS = (0.2, 0.5, 1, 2, 5, 10, 20)
TIME_AXIS = "Seconds a photo"


def seconds_of(report: dict[str, Any], timings: list[dict[str, Any]]) -> float:
    task, preset = report["settings"]["task"], report["settings"]["preset"]
    group = {"paper": "paper", "fast": task}.get(preset, f"{task}-{preset}")
    for row in timings:
        if (row["group"], row["what"]) == (group, "photo"):
            return row["mean_seconds"]
    raise CamoSpaceError(f"The benchmark did not time the group {group}. Run it again with that group.")


def main(
    bench: Annotated[Path, typer.Argument(help="From `camo-space bench --json`.")],
    reports: Annotated[list[Path], typer.Argument(help="From `camo-space evaluate --json`, all on one set.")],
    out: Annotated[Path, typer.Option(help="An SVG or PNG file.")],
) -> None:
    """Only the photos that all the reports hold are counted, so that the points compare."""
    if (kind := out.suffix.lower()[1:]) not in ("svg", "png"):
        raise CamoSpaceError(f"--out is {out}; expected a name that ends in .svg or .png.")
    # The axis's label is in the file's title too, which a PNG keeps as text.
    target = OutputFile(out, "this plot", lambda content: TIME_AXIS.encode() in content)
    timings, *scored = (json.loads(path.read_bytes()) for path in (bench, *reports))
    common = set.intersection(*({photo["name"] for photo in report["per_photo"]} for report in scored))
    if not common:
        raise CamoSpaceError("The reports have no photo in common. Score one set.")
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for axes, (output, metric, title) in zip(figure.subplots(1, 2), PANELS, strict=True):
        for report in scored:
            task, preset = report["settings"]["task"], report["settings"]["preset"]
            score = fmean(photo[output][metric] for photo in report["per_photo"] if photo["name"] in common)
            axes.plot(seconds_of(report, timings), score, MARKS[preset], color=COLOURS[task], label=f"{task}, {preset}")
        axes.set(xscale="log", title=f"{title} ({len(common)} photos)", xlabel=TIME_AXIS)
        axes.set_xticks(TICKS, map(str, TICKS))
        axes.margins(0.1)
        axes.legend(loc="lower left")
        axes.grid(alpha=0.25)
    drawn = io.BytesIO()
    # Text stays text, which keeps the file small.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "camo-space"}):
        figure.savefig(drawn, format=kind, metadata={"Date": None, "Title": f"{TIME_AXIS}, and accuracy"})
    target.write(drawn.getvalue())


if __name__ == "__main__":
    runs.run(main)
