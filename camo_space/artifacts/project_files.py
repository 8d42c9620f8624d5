"""Where the files from beside the package are: the card templates, the weights' terms and the Space's top level."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent

# A wheel carries them inside the package (see force-include in pyproject.toml).
CARRIED = PACKAGE / "project"
PROJECT = CARRIED if CARRIED.is_dir() else PACKAGE.parent

WEIGHTS_TERMS = "LICENSE-WEIGHTS"
