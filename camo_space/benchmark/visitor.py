"""A scripted visitor, for timing the page. It sends the requests that a browser sends, and draws nothing."""

import json
import secrets
from pathlib import Path
from typing import Any

import httpx2

from camo_space.errors import CamoSpaceError

# The listener that draws each tab's answer.
HANDLERS = {"ovcos": "name_objects", "rag-seg": "retrieve", "joint": "compare"}


class Visitor:
    """Looks at one tab. Each action returns the HTML of the answer."""

    def __init__(self, url: str, tab: str = "ovcos") -> None:
        self._http = httpx2.Client(base_url=url, timeout=600, trust_env=False)
        self._session = secrets.token_hex(8)
        config = self._http.get("config").json()
        listener = next(found for found in config["dependencies"] if found["api_name"] == HANDLERS[tab])
        components = {component["id"]: component["props"] for component in config["components"]}
        self._listener = listener["id"]
        self._labels = [components[number].get("label") for number in listener["inputs"]]
        self._values = [components[number].get("value") for number in listener["inputs"]]
        self.positions: list[int] = []
        """Every place in the queue that the page has reported, from 0."""

    def upload(self, photo: Path) -> str:
        sent = self._http.post("gradio_api/upload", files={"files": (photo.name, photo.read_bytes())})
        return self.choose(sent.raise_for_status().json()[0])

    def choose(self, photo: str) -> str:
        """An example's digest, or an earlier upload's path."""
        self._values[0] = {"photo": photo, "clicks": []}
        return self._ask()

    def click(self, x: float, y: float, on_object: bool = True) -> str:
        """x and y are shares of the picture's width and height."""
        self._values[0]["clicks"].append([x, y, on_object])
        return self._ask()

    def set(self, label: str, value: Any) -> str:
        """Change the control with this label, such as "Threshold" or "Names to choose from"."""
        self._values[self._labels.index(label)] = value
        return self._ask()

    def close(self) -> None:
        self._http.close()

    def _ask(self) -> str:
        request = {"fn_index": self._listener, "data": self._values, "session_hash": self._session}
        self._http.post("gradio_api/queue/join", json=request).raise_for_status()
        with self._http.stream("GET", "gradio_api/queue/data", params={"session_hash": self._session}) as stream:
            messages = [json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:")]
        self.positions += [message["rank"] for message in messages if message["msg"] == "estimation"]
        answer = next(message for message in messages if message["msg"] == "process_completed")
        shown = "".join(answer["output"]["data"]) if answer["success"] else str(answer["output"])
        # A refusal is quick, and must not be timed as an answer.
        if not answer["success"] or 'class="problem"' in shown:
            raise CamoSpaceError(f"The page refused: {shown}")
        return shown
