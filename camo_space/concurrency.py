"""Work in threads and in other processes."""

import atexit
import functools
import itertools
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
    from loky import BrokenProcessPool

    key = job, os.getpid()
    try:
        return _worker(*key).submit(function, *arguments).result()
    except BrokenProcessPool as error:
        _worker.cache_clear()
        raise CamoSpaceError(f"The process for {job} was killed. Free some memory, and try again.") from error


@functools.cache
def _worker(job: str, parent: int) -> Any:
    from loky import ProcessPoolExecutor

    # loky would take a loaded model for a leak, and restart the process with a warning.
    settings = {"CUDA_VISIBLE_DEVICES": "", "LOKY_MAX_MEMORY_LEAK_SIZE": "1e12"}
    return ProcessPoolExecutor(1, timeout=IDLE_SECONDS, env=settings)


# An executor that outlives the modules that it uses ends the program with a traceback.
atexit.register(_worker.cache_clear)
