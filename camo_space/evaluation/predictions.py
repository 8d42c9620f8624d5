"""Another method's saved maps, matched to their pairs and read as true masks are."""

import re
from pathlib import Path

import numpy as np
from PIL import Image

from camo_space.concurrency import map_ahead
from camo_space.data.layouts import match_names, names_within
from camo_space.data.masks import FEW_LEVELS, check_shape, decode_map, looks_inverted
from camo_space.data.pairs import Pair, PairSet
from camo_space.data.shapes import Drawing
from camo_space.errors import CamoSpaceError
from camo_space.files import list_some, name_key, walk_files
from camo_space.imaging.outlines import resize_map
from camo_space.imaging.photos import SUFFIXES, open_image, orientation_of, read_file, turn

# OVCamo's scorer reads the predicted class from the file's name: [moth]123.png.
_PREDICTED_CLASS = re.compile(r"(?<![^/])\[([^/\]]+)\]")
MIDDLE_GREY = 127


class Predictions:
    """Every file is found and checked before any is scored."""

    def __init__(self, folder: Path, pairs: PairSet) -> None:
        files = names_within(folder, [path for path in walk_files(folder) if path.suffix.lower() in SUFFIXES])
        photos = [(name, Path(name)) for name in pairs.names]
        # A method's maps come in a folder for each set, and other sets may use the same names.
        by_name = {name_key(name): path for name, path in files}
        own = {pair.name: path for pair in pairs if (path := by_name.get(name_key(f"{pair.sets[0]}/{pair.name}")))}
        self.files = own if len(own) == len(pairs) else match_names(photos, files)
        # A photo's own name may start with brackets, so they mean a class only where nothing matches with them.
        unclassed = [(_PREDICTED_CLASS.sub("", name), path) for name, path in files]
        classed = match_names([photo for photo in photos if photo[0] not in self.files], unclassed)
        self.files |= classed
        self.classed = bool(classed)
        if missing := [name for name in pairs.names if name not in self.files]:
            raise CamoSpaceError(
                f"{folder} has no prediction for {len(missing)} of {len(pairs)} photos: {list_some(missing)}."
                " Expected a grey picture named as each photo is; leaving photos out would flatter the score."
            )
        self.resized: list[str] = []
        self.inverted = self._check_levels(folder, pairs)

    def ranking(self, pair: Pair) -> list[str] | None:
        return _PREDICTED_CLASS.findall(self.files[pair.name].name) if self.classed else None

    def levels(self, pair: Pair) -> np.ndarray:
        """H x W uint8, at the upright photo's size."""
        path, size = self.files[pair.name], pair.mask.shape[::-1]
        levels, tagged = self._decode(pair)
        image = Image.fromarray(255 - _eight_bit(levels) if self.inverted else _eight_bit(levels))
        with open_image(pair.row.photo.read(), pair.row.photo.name) as photo:
            orientation = 1 if tagged else orientation_of(photo)
        # A quarter turn shows in the size, so an upright map stays upright whatever the true masks are.
        upright = orientation >= 5 and image.size == size != size[::-1]
        if pair.options.mask_orientation == "stored" and not upright:
            image = turn(image, orientation)
        if image.size == size[::-1] != size and pair.row.forgiving:
            image = image.transpose(Image.Transpose.ROTATE_270)
        elif image.size == size[::-1]:
            check_shape(image.size, size, orientation, str(path), pair.row.photo.name)
        if image.size == size:
            return np.asarray(image)
        self.resized.append(path.name)
        return resize_map(np.asarray(image), size).round().astype(np.uint8)

    def _decode(self, pair: Pair) -> tuple[np.ndarray, bool]:
        """With whether the file says which way up it is."""
        path = self.files[pair.name]
        by_value = not isinstance(pair.row.truth, Drawing) and all(map(str.isdecimal, pair.options.class_list))
        with open_image(read_file(path), str(path)) as image:
            own = orientation_of(image)
            classes = pair.options.class_list if by_value else ()
            return decode_map(turn(image, own), str(path), classes, pair.row.legend), own != 1

    def _check_levels(self, folder: Path, pairs: PairSet) -> bool:
        """Whether the object is black. One map may be faint, or fill its border, but not most of a method's."""

        def survey(pair: Pair) -> tuple[int, bool | None]:
            levels = self._decode(pair)[0]
            mask = _eight_bit(levels) > MIDDLE_GREY
            return 0 if levels.dtype == bool else int(levels.max()), looks_inverted(mask) if mask.any() else None

        surveyed = list(map_ahead(survey, pairs, 2))
        if 0 < (brightest := max(level for level, _ in surveyed)) <= FEW_LEVELS:
            raise CamoSpaceError(
                f"The maps in {folder} reach only {brightest} of 255, like label maps; expected masks or soft maps."
                " Choose the object's values with --classes, or save them in black and white."
            )
        borders = [border for _, border in surveyed if border is not None]
        inverted, foreground = sum(borders) > len(borders) / 2, pairs[0].options.foreground
        if inverted and not foreground:
            raise CamoSpaceError(
                f"The maps in {folder} look inverted, with a white border round a dark shape. Save them with the"
                " object white, or pass --foreground white if they are right as they are."
            )
        return inverted and foreground == "black"


def _eight_bit(levels: np.ndarray) -> np.ndarray:
    return levels * np.uint8(255) if levels.dtype == bool else levels
