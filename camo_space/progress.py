"""Telling the user how long work is going."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Progress = Callable[[str, int, int], None]
"""Called with the stage, the steps done and their total."""


def tell(line: str) -> None:
    """A line on stderr, above any progress bar. A file's name cannot send codes to the terminal."""
    tqdm.write(re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], line), file=sys.stderr)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Gives `progress(stage, done, total)`, which shows a bar with the time left for each stage."""
    bars: dict[str, tqdm] = {}

    def close() -> None:
        while bars:
            bars.popitem()[1].close()

    def progress(stage: str, done: int, total: int) -> None:
        if stage not in bars:
            close()
            # A log file gets a line now and then, not ten a second.
            interval = 0.2 if sys.stderr.isatty() else 30
            bars[stage] = tqdm(
                desc=stage, total=total, initial=done, mininterval=interval, maxinterval=60, smoothing=0.05
            )
        bars[stage].total = total
        bars[stage].update(done - bars[stage].n)

    try:
        yield progress
    finally:
        close()


def counted(items: Iterable[Item], total: int, stage: str, progress: Progress | None) -> Iterator[Item]:
    """The items, with `progress` told before the first and after each."""
    report = progress or (lambda *_: None)
    report(stage, 0, total)
    for done, item in enumerate(items, start=1):
        yield item
        report(stage, done, total)
