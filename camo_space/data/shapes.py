"""Annotated shapes, and the mask that they paint."""

import base64
import itertools
import math
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pycocotools import mask as coco_masks

from camo_space.errors import CamoSpaceError
from camo_space.imaging.photos import open_image

AREA_KINDS = ("polygon", "rectangle", "oriented_rectangle", "circle", "mask", "rle")
CIRCLE_CORNERS = 128
# pycocotools takes 80 bytes for each pixel of an outline's length.
TRACED_AT_ONCE = 500_000

Patch = tuple[int, int, np.ndarray]
"""The left and top of some bool pixels. A shape costs only its own area, however large the photo is."""


@dataclass(frozen=True)
class Rle:
    size: tuple[int, int]
    """Height and width."""
    counts: str | list[int]


@dataclass(frozen=True, eq=False, slots=True)
class Shape:
    kind: str
    label: str
    points: np.ndarray = field(default_factory=lambda: np.empty(0))
    """Each point's x and y."""
    rle: Rle | None = None
    png: str | None = None
    """A LabelMe mask in base64, placed at the first point."""
    erases: bool = False


@dataclass(frozen=True, eq=False)
class Drawing:
    source: Path
    shapes: list[Shape]
    size: tuple[int, int] | None = None
    """The width and height that the points refer to, if stated."""
    stretches: bool = False
    """Whether `size` stands for the whole upright photo, whatever shape that has."""

    def paint(self, size: tuple[int, int], photo: str) -> np.ndarray:
        """H x W bool."""
        mask = np.zeros(size[::-1], bool)
        scale = np.divide(size, self.size or size)
        for shape in self.shapes:
            try:
                left, top, pixels = _cover(shape, scale, *size)
            except (ValueError, OverflowError, CamoSpaceError) as error:
                raise CamoSpaceError(
                    f"In {self.source.name}, a {shape.kind} of {photo} cannot be drawn: {error}. Correct it."
                ) from error
            window = mask[top : top + pixels.shape[0], left : left + pixels.shape[1]]
            window[pixels[: window.shape[0], : window.shape[1]]] = not shape.erases
        return mask


def _cover(shape: Shape, scale: np.ndarray, width: int, height: int) -> Patch:
    if shape.rle:
        return _decode_rle(shape.rle, width, height)
    points = shape.points.reshape(-1, 2) * scale
    if len(points) < 2:
        raise ValueError("it has fewer than two points")
    if not (np.abs(points / (width, height) - 0.5) <= 1.5).all():
        raise ValueError(f"it lies far outside the photo's {width} x {height} pixels")
    if 0 < points.max() <= 1 < min(width, height):
        raise ValueError("its points lie within 0..1, where pixels were expected")
    if shape.kind == "mask":
        left, top = map(int, points[0])
        with open_image(base64.b64decode(shape.png or ""), "its picture") as image:
            return max(left, 0), max(top, 0), np.asarray(image.convert("L"))[max(-top, 0) :, max(-left, 0) :] > 0
    if shape.kind == "circle":
        angles = np.linspace(0, 2 * math.pi, CIRCLE_CORNERS, endpoint=False)
        points = points[0] + math.dist(*points[:2]) * np.stack([np.cos(angles), np.sin(angles)], 1)
    elif shape.kind == "rectangle" and len(points) == 2:
        (left, top), (right, bottom) = points
        points = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    return _fill(points, width, height)


def _fill(points: np.ndarray, width: int, height: int) -> Patch:
    """The pixels that pycocotools gives a polygon.

    A long outline is filled in pieces that all close on its first point. The chords between them cancel out.
    """
    left, top = np.clip(points.min(0), 0, (width - 1, height - 1)).astype(int).tolist()
    right, bottom = np.clip(points.max(0) + 2, 1, (width, height)).astype(int).tolist()
    points = points - (left, top)
    travelled = np.abs(np.diff(points, axis=0)).max(1).cumsum()
    cuts = np.flatnonzero(np.diff(travelled // TRACED_AT_ONCE)) + 1
    pixels = np.zeros((bottom - top, right - left), np.uint8, order="F")
    for start, end in itertools.pairwise([0, *cuts, len(points) - 1]):
        ring = np.vstack([points[:1], points[start : end + 1]]).ravel().tolist()
        pixels ^= coco_masks.decode(coco_masks.frPyObjects([ring], *pixels.shape)[0])
    return left, top, pixels.view(bool)


def _decode_rle(rle: Rle, width: int, height: int) -> Patch:
    if rle.size != (height, width):
        raise ValueError(f"it is {rle.size[1]} x {rle.size[0]}, where {width} x {height} was expected")
    runs = list(rle.counts) if isinstance(rle.counts, list) else _unpack_runs(rle.counts)
    if sum(runs) != width * height or min(runs) < 0:
        raise ValueError("its runs do not add up to its size")
    # Runs go down the columns, background first. Whole columns of it are dropped from both ends.
    left, runs[0] = divmod(runs[0], height)
    if len(runs) % 2:
        runs[-1] %= height
    return left, 0, np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(-1, height).T


def _unpack_runs(text: str) -> list[int]:
    """COCO's string holds signed numbers at five bits a letter, each relative to the run two before it.

    pycocotools would decode it unchecked, and leave the end of a mask unset where the runs fall short.
    """
    numbers = re.findall("[P-o]{0,12}[0-O]", text)
    if "".join(numbers) != text:
        raise ValueError("its runs are damaged")
    runs: list[int] = []
    for number in numbers:
        value = sum((ord(letter) - 48 & 31) << 5 * place for place, letter in enumerate(number))
        value -= (number[-1] >= "@") << 5 * len(number)
        runs.append(value + runs[-2] if len(runs) > 2 else value)
    return runs
