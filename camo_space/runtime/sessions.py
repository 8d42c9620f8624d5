"""Converted networks, open in ONNX Runtime."""

import functools
import os
import threading
from typing import Any

import loky
import psutil
from cachetools import LRUCache, cached

from camo_space.runtime.converted import Converted

# The page holds about a dozen. The query size is an option, so their number needs a bound.
OPEN_SESSIONS = 24


@functools.cache
def onnxruntime() -> Any:
    # It reports usage to Microsoft unless this is set before it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime as ort

    # One arena for all sessions, since each one's own would keep its peak for good.
    memory = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
    ort.create_and_register_allocator(memory, ort.OrtArenaCfg({}))
    return ort


# A session's threads do not survive a fork, so each process opens its own.
@cached(LRUCache(OPEN_SESSIONS), key=lambda graph: (graph, os.getpid()), condition=threading.Condition())
def open_session(graph: Converted) -> Any:
    path, options = graph.path(), onnxruntime().SessionOptions()
    options.intra_op_num_threads = _threads()
    options.log_severity_level = 3
    options.add_session_config_entry("session.use_env_allocators", "1")
    # Idle workers would otherwise spin on the cores that the next network needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime().InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _threads() -> int:
    """A launcher shares the cores out through OMP_NUM_THREADS. loky counts only those that a container may use."""
    if (given := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return int(given)
    return min(loky.cpu_count(), max(2, psutil.cpu_count(logical=False) or 0))
