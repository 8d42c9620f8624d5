"""Masks and soft maps as people save them, turned into arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from camo_space.errors import CamoSpaceError
from camo_space.files import list_some
from camo_space.imaging.photos import turned_size

# Two pairs of the public CHAMELEON set differ by 0.2% and 3%.
SIZE_TOLERANCE = 0.05
# Anti-aliased and JPEG masks have a continuum of levels; a label map has a few.
FEW_LEVELS = 32
# A mask covering this much of its border looks inverted. The most in 2,198 public masks is 0.45.
INVERTED_BORDER = 0.8

# Pascal VOC draws a band of this index round each object, and over what its annotators gave up on.
VOID = 255

Colour = tuple[int, int, int]


def voc_colour(index: int) -> Colour:
    """VOC deals an index's bits out to red, green and blue in turn, from their highest bit down."""
    red, green, blue = (sum((index >> 3 * bit + band & 1) << 7 - bit for bit in range(3)) for band in range(3))
    return red, green, blue


@dataclass(frozen=True)
class Legend:
    """The classes of a label map, by index."""

    colours: tuple[Colour, ...]
    chosen: frozenset[int]

    def select(self, image: Image.Image) -> np.ndarray | None:
        """H x W bool, by colour or else by index. None for a picture that follows the legend in neither."""
        rgb = image.convert("RGB")
        used = {colour for _, colour in rgb.getcolors(len(self.colours) + 1) or ()}
        values = _values(image)
        indices = set(np.unique(values).tolist())
        if len(used) >= len(indices) and used <= {*self.colours, voc_colour(VOID)}:
            wanted = [colour for index, colour in enumerate(self.colours) if index in self.chosen and colour in used]
            pixels, mask = np.asarray(rgb), np.zeros(values.shape, bool)
            for colour in wanted:
                mask |= cv2.inRange(pixels, colour, colour) > 0
            return mask
        indexed = image.mode == "P" or _is_grey(image)
        if indexed and indices - {0} != {VOID} and indices <= {*range(len(self.colours)), VOID}:
            return np.isin(values, list(self.chosen))
        return None


def decode_mask(image: Image.Image, name: str, classes: Sequence[str] = (), legend: Legend | None = None) -> np.ndarray:
    """H x W bool. Without a `legend`, `classes` are the values, or palette indices, that count as foreground."""
    if legend and (mask := legend.select(image)) is not None:
        return mask
    if not all(value.isdecimal() for value in classes):
        problem = "has colours that no class has" if legend else "is a picture and has no class names"
        raise CamoSpaceError(
            f"--classes is {', '.join(classes)}, but {name} {problem}."
            " Give its pixel values, such as --classes 1,2, or leave the option out."
        )
    if classes:
        return np.isin(_values(image), [int(value) for value in classes])
    levels, colours = _levels(image)
    low, high = float(levels.min()), float(levels.max())
    if low == high:
        return levels > 0
    if colours is None or colours > 2:
        _refuse_label_map(image, levels, colours, name)
        # PySODMetrics, and so every paper, cuts a soft mask above 128.
        return levels > high * 128 / 255
    return levels == high


def decode_map(image: Image.Image, name: str, classes: Sequence[str] = (), legend: Legend | None = None) -> np.ndarray:
    """A prediction, H x W: bool for a mask or a label map, read as a true one is, and uint8 for a soft map."""
    levels, colours = _levels(image)
    low, high = float(levels.min()), float(levels.max())
    # Black and white is a mask, whichever classes the true label maps have.
    if colours and high == 255 and np.isin(levels, (0, 255)).all() and _is_grey(image):
        return decode_mask(image, name)
    if colours and legend and (mask := legend.select(image)) is not None:
        return mask
    numbered = colours and classes and not legend
    if numbered or colours == 2 or low == high == 1 or not (_is_grey(image) or _paint(image)):
        return decode_mask(image, name, classes if numbered else ())
    if low < 0 or high > 65535:
        raise CamoSpaceError(f"{name} holds values from {low:g} to {high:g}; expected 0 to 1, 255 or 65535.")
    white = 1 if image.mode == "F" and high <= 1 else 255 if high <= 255 else 65535
    return levels if levels.dtype == np.uint8 else (levels * (255 / white)).round().astype(np.uint8)


def _values(image: Image.Image) -> np.ndarray:
    return np.asarray(image if len(image.getbands()) == 1 else image.convert("L"))


def _is_grey(image: Image.Image) -> bool:
    """Lossy formats tint a grey picture a little."""
    if Image.getmodebase(image.mode) == "L":
        return True
    red, green, blue = map(np.asarray, image.convert("RGB").split())
    return max(cv2.absdiff(red, green).max(), cv2.absdiff(green, blue).max()) <= 8


def _paint(image: Image.Image) -> Image.Image | None:
    """The opacity of paint on a clear layer, which marks the object whatever its colour."""
    if not image.has_transparency_data:
        return None
    alpha = image.convert("RGBA").getchannel("A")
    clearest, solidest = alpha.getextrema()
    return alpha if clearest != solidest or solidest == 0 else None


def _levels(image: Image.Image) -> tuple[np.ndarray, int | None]:
    """Brightness, and the number of colours if there are few."""
    if image.mode.startswith(("I", "F")):
        levels = np.nan_to_num(np.asarray(image, np.float32))
        return levels, count if (count := len(np.unique(levels))) <= FEW_LEVELS else None
    if paint := _paint(image):
        return _levels(paint)
    if image.mode in ("1", "L"):
        image = image.convert("L")
        levels = np.asarray(image)
    else:
        indices, image = image, image.convert("RGB")
        levels = np.maximum.reduce([np.asarray(band) for band in image.split()])
        if levels.min() == levels.max():
            levels = np.asarray(indices if indices.mode == "P" and not levels.any() else image.convert("L"))
            return _levels(Image.fromarray(levels))
    colours = image.getcolors(FEW_LEVELS)
    return levels, len(colours) if colours else None


def _refuse_label_map(image: Image.Image, levels: np.ndarray, colours: int | None, name: str) -> None:
    """Soft edges are thin; classes are flat regions, and a photo is grey nearly everywhere."""
    spread = cv2.morphologyEx(levels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    high = float(levels.max())
    grey = (levels > high / 8) & (levels < high * 7 / 8)
    regions = np.count_nonzero(grey & (spread <= high / 128)) > np.count_nonzero(levels > high / 8) / 10
    values = _values(image)
    if colours and image.format != "JPEG":
        flat = cv2.erode((spread == 0).view(np.uint8), np.ones((3, 3), np.uint8)) > 0
        # A PNG made from a JPEG has flat patches of 1 and 254 too, but among many other levels.
        slack = 0 if colours <= 8 else 4
        regions |= ((levels[flat] > slack) & (levels[flat] < high - slack)).any() or high <= FEW_LEVELS
        regions |= not slack and len(np.unique(values[flat])) > 2
    if regions or grey.mean() > 0.4:
        shown = list_some([f"{value:g}" for value in np.unique(values)], 8)
        raise CamoSpaceError(
            f"{name} has many values ({shown}), like a label map or a photo; expected background and object alone."
            " Choose the object's values with --classes, or save it in black and white."
        )


def looks_inverted(mask: np.ndarray) -> bool:
    border = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])
    return border.mean() > INVERTED_BORDER and not mask.all()


def check_shape(mask_size: tuple[int, int], size: tuple[int, int], orientation: int, name: str, photo: str) -> None:
    """`size` is the upright photo's."""
    if mask_size == size:
        return
    shapes = f"{name} is {mask_size[0]} x {mask_size[1]}, but {photo} is {size[0]} x {size[1]}"
    if mask_size == turned_size(size, orientation):
        raise CamoSpaceError(
            f"{shapes} once rotated by its EXIF tag: the photo is rotated and its mask is not. If the masks were"
            " drawn on the unrotated pixels, pass --mask-orientation stored; otherwise redraw this one."
        )
    if mask_size == size[::-1]:
        raise CamoSpaceError(f"{shapes}: one of them was rotated and the other was not. Turn one to match.")
    if any(abs(mask_side / side - 1) > SIZE_TOLERANCE for mask_side, side in zip(mask_size, size, strict=True)):
        raise CamoSpaceError(
            f"{shapes}; expected one size, within {SIZE_TOLERANCE:.0%}. Check that they belong together."
        )
