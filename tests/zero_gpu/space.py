"""A Space on this machine: app.py in a scratch home, and ZeroGPU's scheduler on loopback."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from camo_space.artifacts.catalog import DINO_BASE, DINO_SMALL, SAM_TINY
from camo_space.files import cache_folder
from camo_space.hub.backbones import fetch
from camo_space.ui.storage import PREFIX
from tests.page_tools import loopback

ROOT = Path(__file__).parents[2]


@dataclass
class Scheduler:
    gpu: str | None = "cpu"
    """The GPU that it lends. With None, the quota is gone."""
    requests: list = field(default_factory=list)

    def asked(self, route):
        return [query for path, query in self.requests if path == route]

    def serving(self):
        scheduler = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                address = urlsplit(self.path)
                scheduler.requests.append((address.path, dict(parse_qsl(address.query))))
                lent = {"idle": False, "nvidiaIndex": 0, "nvidiaUUID": scheduler.gpu, "allowToken": "token"}
                refused = address.path == "/schedule" and scheduler.gpu is None
                self.send_response(429 if refused else 200)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps({"left": 0, "wait": 3600} if refused else lent).encode())

        return loopback(Handler)


def copy_weights(home):
    """Real copies, since `spaces` deletes cached weights. The links in a repo's folder are relative, and stay in it."""
    for backbone in (DINO_SMALL, DINO_BASE, SAM_TINY):
        repo = fetch(backbone).parents[1]
        copy = shutil.copytree(repo, home / ".cache/huggingface/hub" / repo.name, symlinks=True)
        assert all(file.resolve().is_relative_to(copy.resolve()) for file in copy.rglob("*"))
    return list(home.glob(".cache/huggingface/hub/*/snapshots/*/*.safetensors"))


@contextlib.contextmanager
def running_space(home, photo, **variables):
    """Yields the page's address. `home/log` has what launch.py notes."""
    (home / "examples").mkdir()
    shutil.copy(photo, home / "examples")
    inherited = {name: value for name, value in os.environ.items() if not re.match("HF_|XDG_|ZEROGPU_|SPACES_", name)}
    environment = inherited | {
        "HOME": str(home),
        "HF_HOME": str(home / ".cache/huggingface"),
        "HF_HUB_CACHE": str(home / ".cache/huggingface/hub"),
        "HF_HUB_OFFLINE": "1",
        "CAMO_SPACE_CACHE": str(cache_folder()),
        "CAMO_SPACE_EXAMPLES": str(home / "examples"),
        "CUDA_VISIBLE_DEVICES": "",
        "GRADIO_TEMP_DIR": str(home / "uploads"),
        "NO_PROXY": "127.0.0.1",
        "PYTHONPATH": str(ROOT),
        "SYSTEM": "spaces",
        "SPACE_ID": "alice/camo-space",
        **variables,
    }
    command = [sys.executable, "-m", "tests.zero_gpu.launch", home / "log"]
    with subprocess.Popen(command, env=environment, cwd=home, stdout=subprocess.PIPE, text=True) as app:
        try:
            yield next(re.search(r"http://\S+", line)[0] for line in app.stdout if "Running on" in line)
        finally:
            app.terminate()
    assert app.returncode == 0
    assert not list((home / "uploads").glob(f"{PREFIX}*"))
    assert "outside" not in (home / "log").read_text()
