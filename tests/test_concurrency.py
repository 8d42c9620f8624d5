import multiprocessing
import os
import subprocess
import sys

import pytest

from camo_space import CamoSpaceError
from camo_space.concurrency import run_apart

UNGUARDED = """
import importlib, sys
from camo_space.concurrency import run_apart
print("ran")
run_apart("a test", lambda: importlib.import_module("wave") and None)
assert "wave" not in sys.modules
"""


def test_a_script_without_a_main_guard_runs_once_and_ends_quietly(tmp_path):
    (script := tmp_path / "script.py").write_text(UNGUARDED)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "ran\n", "")


def test_a_killed_worker_is_reported_and_replaced():
    with pytest.raises(CamoSpaceError, match="a test was killed"):
        run_apart("a test", os._exit, 9)
    assert run_apart("a test", os.getpid) != os.getpid()


def test_a_pool_s_worker_can_use_it():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(run_apart, ("a test", abs, -3)) == 3
