"""The photos that a benchmark runs on."""

import math
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from camo_space.errors import CamoSpaceError
from camo_space.files import walk_files
from camo_space.imaging.photos import SUFFIXES, load_photo
from camo_space.synthetic import generate_scene

PHOTOS = 20
SMALL_SIZE = (640, 480)
PAIRS = 24
# Tests use the low seeds.
FIRST_SEED = 9000


@dataclass(frozen=True)
class Inputs:
    folder: Path
    photos: list[Path]
    device: str | None

    @classmethod
    def prepare(cls, folder: Path, own_photos: Path | None, device: str | None) -> "Inputs":
        """Generated pairs; the timed photos are these too, unless the user brings some."""
        generated = []
        for kind in ("images", "masks"):
            (folder / "pairs" / kind).mkdir(parents=True)
        for seed in range(FIRST_SEED, FIRST_SEED + PAIRS):
            photo, mask = generate_scene(seed, size=SMALL_SIZE)
            generated.append(folder / "pairs" / "images" / f"{seed}.jpg")
            photo.save(generated[-1], quality=92)
            Image.fromarray(mask).save(folder / "pairs" / "masks" / f"{seed}.png")
        photos = (
            [path for path in walk_files(own_photos) if path.suffix.lower() in SUFFIXES] if own_photos else generated
        )
        if len(photos) < 2:
            raise CamoSpaceError(f"{own_photos} holds {len(photos)} photos; a benchmark needs at least two.")
        return cls(folder, photos[:: max(1, len(photos) // PHOTOS)][:PHOTOS], device)

    @property
    def pairs(self) -> Path:
        return self.folder / "pairs"

    def large(self, megapixels: int) -> Path:
        """The first photo, enlarged, with the grain that makes a camera's JPEG slow to decode."""
        path = self.folder / f"{megapixels}mp.jpg"
        if not path.exists():
            photo = load_photo(self.photos[0]).working
            scale = math.sqrt(megapixels * 1e6 / (photo.width * photo.height))
            size = (round(photo.width * scale), round(photo.height * scale))
            Image.blend(photo.resize(size), Image.effect_noise(size, 60).convert("RGB"), 0.06).save(path, quality=90)
        return path
