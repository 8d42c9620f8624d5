"""Work in threads and in other processes."""

import atexit
import itertools
import multiprocessing
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from camo_space.errors import CamoSpaceError

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 4
IDLE_SECONDS = 10

_workers: dict[tuple[str, int], Any] = {}
"""By job and by the process that owns them."""


def map_ahead(function: Callable[[Item], Result], items: Iterable[Item], ahead: int) -> Generator[Result, None, None]:
    """`map` in order, on background threads that run at most `ahead` items before the consumer."""
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(min(ahead, MAX_THREADS)) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(itertools.islice(remaining, size)):
        yield batch


def run_apart(job: str, function: Callable[..., Result], *arguments: Any) -> Result:
    """Call `function` in a process that only this kind of `job` uses, so that what it imports never enters ours.

    The process sees no GPU, does not import the caller's script, and ends when it has been idle for a moment.
    """
    from loky import BrokenProcessPool, ProcessPoolExecutor

    # Python denies a pool's worker children, lest they outlive it. Ours ends by itself.
    if (own := multiprocessing.current_process()).daemon:
        own.daemon = False
    # loky would take a loaded model for a leak, and restart the process with a warning.
    settings = {"CUDA_VISIBLE_DEVICES": "", "LOKY_MAX_MEMORY_LEAK_SIZE": "1e12"}
    if (key := (job, os.getpid())) not in _workers:
        _workers[key] = ProcessPoolExecutor(1, timeout=IDLE_SECONDS, env=settings)
    try:
        return _workers[key].submit(function, *arguments).result()
    except BrokenProcessPool as error:
        _workers.pop(key, None)
        raise CamoSpaceError(f"The process for {job} was killed. Free some memory, and try again.") from error


@atexit.register
def stop_workers() -> None:
    """Without waiting for their work, as Python's exit would."""
    for key in [key for key in _workers if key[1] == os.getpid()]:
        _workers.pop(key).shutdown(kill_workers=True)
