"""Annotated shapes, and the mask that they paint."""

import base64
import math
import re

import numpy as np
from PIL import Image
from pycocotools import mask as coco_masks
from pydantic import BaseModel, FiniteFloat

from camo_space.errors import CamoSpaceError
from camo_space.imaging.photos import open_image

AREA_KINDS = ("polygon", "rectangle", "oriented_rectangle", "circle", "mask", "rle")
CIRCLE_CORNERS = 128


class Rle(BaseModel):
    size: tuple[int, int]
    """Height and width."""
    counts: str | list[int]


class Shape(BaseModel):
    kind: str
    points: list[tuple[FiniteFloat, FiniteFloat]] = []
    rle: Rle | None = None
    png: str | None = None
    """A LabelMe mask in base64, placed at the first point."""
    erases: bool = False


class Drawing(BaseModel):
    source: str
    size: tuple[int, int] | None
    """The width and height that the shapes were drawn on, if stated."""
    shapes: list[Shape]

    def paint(self, size: tuple[int, int], photo: str) -> np.ndarray:
        """H x W bool."""
        mask = np.zeros(size[::-1], bool)
        for shape in self.shapes:
            try:
                mask[_cover(shape, *size)] = not shape.erases
            except (ValueError, OverflowError, CamoSpaceError) as error:
                raise CamoSpaceError(
                    f"In {self.source}, a {shape.kind} of {photo} cannot be drawn: {error}. Correct it."
                ) from error
        return mask


def _cover(shape: Shape, width: int, height: int) -> np.ndarray:
    if shape.rle:
        return _decode_rle(shape.rle, width, height)
    points = np.array(shape.points).reshape(-1, 2)
    if len(points) < 2:
        raise ValueError("it has fewer than two points")
    if (np.abs(points / (width, height) - 0.5) > 1.5).any():
        raise ValueError(f"it lies far outside the photo's {width} x {height} pixels")
    if 0 < points.max() <= 1 < min(width, height):
        raise ValueError("its points lie within 0..1, where pixels were expected")
    if shape.kind == "mask":
        return _place_png(shape.png or "", points[0], width, height)
    if shape.kind == "circle":
        angles = np.linspace(0, 2 * math.pi, CIRCLE_CORNERS, endpoint=False)
        points = points[0] + math.dist(*points[:2]) * np.stack([np.cos(angles), np.sin(angles)], 1)
    elif shape.kind == "rectangle" and len(points) == 2:
        (left, top), (right, bottom) = points
        points = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    if len(points) < 3:
        # A sliver has no area, and pycocotools would read its four numbers as a box.
        return np.zeros((height, width), bool)
    return coco_masks.decode(coco_masks.frPyObjects([points.ravel().tolist()], height, width)[0]) > 0


def _decode_rle(rle: Rle, width: int, height: int) -> np.ndarray:
    if rle.size != (height, width):
        raise ValueError(f"it is {rle.size[1]} x {rle.size[0]}, where {width} x {height} was expected")
    # pycocotools trusts the runs, and leaves the end of a mask unset where they fall short.
    runs = rle.counts if isinstance(rle.counts, list) else _unpack_runs(rle.counts)
    if sum(runs) != width * height or min(runs) < 0:
        raise ValueError("its runs do not add up to its size")
    return coco_masks.decode(coco_masks.frPyObjects({"size": [height, width], "counts": runs}, height, width)) > 0


def _unpack_runs(text: str) -> list[int]:
    """COCO's string holds signed numbers at five bits a letter, each relative to the run two before it."""
    numbers = re.findall("[P-o]{0,12}[0-O]", text)
    if "".join(numbers) != text:
        raise ValueError("its runs are damaged")
    runs: list[int] = []
    for number in numbers:
        value = sum((ord(letter) - 48 & 31) << 5 * place for place, letter in enumerate(number))
        value -= (number[-1] >= "@") << 5 * len(number)
        runs.append(value + runs[-2] if len(runs) > 2 else value)
    return runs


def _place_png(png: str, corner: np.ndarray, width: int, height: int) -> np.ndarray:
    canvas = Image.new("L", (width, height))
    with open_image(base64.b64decode(png), "its picture") as patch:
        canvas.paste(patch.convert("L"), (int(corner[0]), int(corner[1])))
    return np.asarray(canvas) > 0
