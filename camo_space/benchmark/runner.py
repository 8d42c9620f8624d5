"""Runs the groups one after another, and watches their memory."""

import contextlib
import multiprocessing
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

import psutil

from camo_space.benchmark.cases import GROUPS, Timing
from camo_space.benchmark.inputs import Inputs
from camo_space.errors import CamoSpaceError

WATCH_SECONDS = 0.1


@dataclass(frozen=True)
class Row:
    group: str
    what: str
    seconds: float
    """The median."""
    mean_seconds: float
    """Shows the photos that take a second look, which the median hides."""
    runs: int
    times_paper: float | None
    """By the means."""
    peak_megabytes: int
    """Of the group's largest process."""


def run_benchmark(groups: Sequence[str], photos: Path | None, device: str | None) -> Iterator[Row]:
    if unknown := [group for group in groups if group not in GROUPS]:
        raise CamoSpaceError(f"There is no group {unknown[0]!r}. Choose from: {', '.join(GROUPS)}.")
    paper_seconds = None
    with tempfile.TemporaryDirectory() as folder:
        inputs = Inputs.prepare(Path(folder), photos, device)
        for group in (group for group in GROUPS if group in groups or not groups):
            timings, peak = _watched(group, inputs)
            paper_seconds = timings[0].mean_seconds if group == "paper" else paper_seconds
            for timing in timings:
                ratio = paper_seconds / timing.mean_seconds if paper_seconds and timing.one_photo else None
                yield Row(group, timing.what, timing.seconds, timing.mean_seconds, timing.runs, ratio, peak // 10**6)


def _run_group(group: str, inputs: Inputs) -> list[Timing]:
    return list(GROUPS[group](inputs))


def _watched(group: str, inputs: Inputs) -> tuple[list[Timing], int]:
    peak, earlier = 0, set(psutil.Process().children(recursive=True))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        running = pool.submit(_run_group, group, inputs)
        while wait([running], WATCH_SECONDS).not_done:
            for process in set(psutil.Process().children(recursive=True)) - earlier:
                with contextlib.suppress(psutil.NoSuchProcess):
                    # Not the worker that converts a model on its first use.
                    if "loky" not in " ".join(process.cmdline()):
                        peak = max(peak, process.memory_info().rss)
        return running.result(), peak
