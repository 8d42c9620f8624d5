import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from camo_space import CamoSpaceError
from camo_space.ui.storage import PREFIX
from camo_space.ui.visitor import Visitor

TESTS = Path(__file__).parent


@pytest.mark.skipif(not hasattr(os, "fork"), reason="ZeroGPU forks, and this system cannot")
def test_app_py_computes_only_in_forked_workers_and_still_reuses_the_scene(photo_path, tmp_path):
    log, uploads = tmp_path / "passes.log", tmp_path / "uploads"
    environment = os.environ | {
        "PYTHONPATH": str(TESTS / "zero_gpu"),
        "PASSES_LOG": str(log),
        "SPACES_ZERO_GPU": "true",
        "SYSTEM": "spaces",
        "SPACE_ID": "alice/camo-space",
        "GRADIO_TEMP_DIR": str(uploads),
        # A real CUDA context would not survive the fork; ZeroGPU fakes one until then.
        "CUDA_VISIBLE_DEVICES": "",
    }
    command = [sys.executable, TESTS.parent / "app.py"]
    with subprocess.Popen(command, env=environment, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as app:
        try:
            url = next(re.search(r"http://\S+", line)[0] for line in app.stdout if "Running on" in line)
            visitor = Visitor(url, "rag-seg")
            first, encoded = visitor.upload(photo_path), log.read_text()
            answers = [first, visitor.set("Threshold", 0.6), visitor.click(0.1, 0.1)]
            assert list(uploads.glob(f"{PREFIX}*/served/*/{photo_path.name}"))
            assert len(set(answers)) == 3 and all("Found" in answer for answer in answers)
            assert log.read_text() == encoded
            assert "sod" in Visitor(url, "joint").upload(photo_path)

            visitor.set("Scoring", "nearest")
            with pytest.raises(CamoSpaceError, match="top_k is 999"):
                visitor.set("Top-k", 999)
            assert 'class="bars"' in Visitor(url).upload(photo_path)
            assert "server" not in log.read_text() and log.read_text().count("dinov2") == 1
        finally:
            app.terminate()
    assert app.returncode == 0 and not list(uploads.glob(f"{PREFIX}*"))
