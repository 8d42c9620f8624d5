"""The default artifacts: folders in the package, or, in a published Space, pins to the Hub repos that hold them."""

import json
from pathlib import Path

from camo_space.artifacts.layout import MANIFEST_FILE
from camo_space.artifacts.project_files import PACKAGE
from camo_space.hub.ids import HubId

BUNDLED = PACKAGE / "bundled"
PINS_FILE = BUNDLED / "pins.json"


def bundled_sources() -> dict[str, Path | HubId]:
    """Where each bundled name leads."""
    pins = json.loads(PINS_FILE.read_bytes()) if PINS_FILE.exists() else {}
    sources: dict[str, Path | HubId] = {name: HubId.parse(pin) for name, pin in pins.items()}
    return sources | {file.parent.name: file.parent for file in sorted(BUNDLED.glob(f"[!.]*/{MANIFEST_FILE}"))}
