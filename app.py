"""The page, on a laptop, a CPU Space or ZeroGPU. `camo-space app` does the same, with options."""

import os
from pathlib import Path

from camo_space.examples.gallery import SPACE_FOLDER
from camo_space.ui.server import serve
from camo_space.ui.settings import EXAMPLES_VARIABLE, Settings

if __name__ == "__main__":
    if (examples := Path(__file__).parent / SPACE_FOLDER).is_dir():
        os.environ.setdefault(EXAMPLES_VARIABLE, str(examples))
    serve(Settings())
