"""`python -m camo_space.artifacts FOLDER...` writes each config.json and card anew, with the settings as they stand."""

import sys
from pathlib import Path

from camo_space.artifacts.storage import restated_files
from camo_space.files import write_whole

if __name__ == "__main__":
    for folder in map(Path, sys.argv[1:]):
        for name, content in restated_files(folder).items():
            write_whole(folder / name, content)
