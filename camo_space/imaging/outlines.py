"""A soft map split into separate objects at low resolution, and enlarged on demand."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

MASK_LEVEL = 0.5
# All that a byte can number.
MAX_OBJECTS = 255
# Parts this near each other, as a share of the side, are one animal behind a twig.
JOIN_DISTANCE = 0.04
# What lies farther off and is under this share of the largest object is a stray piece, and no part of the mask.
LEAST_SHARE = 0.02
# Probabilities are kept in 16 bits. A power of two leaves MASK_LEVEL exact.
CERTAIN = 2**15


def resize_map(values: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Bilinear, to (width, height), as float32."""
    return cv2.resize(np.asarray(values, np.float32), size, interpolation=cv2.INTER_LINEAR)


def part_containing(mask: np.ndarray, row: int, column: int) -> np.ndarray:
    """The connected part of `mask` that holds this cell; empty if the cell is off the mask."""
    _, parts = cv2.connectedComponents(mask.astype(np.uint8))
    return mask & (parts == parts[row, column])


@dataclass(frozen=True, eq=False)
class Outline:
    size: tuple[int, int]
    """The photo's width and height."""
    levels: np.ndarray
    """`soft_map` as uint16, from 0 to `CERTAIN`."""
    instance_map: np.ndarray
    """uint8, shaped as `soft_map`: each object's number, from 1, on it and a margin round it; elsewhere 0."""

    @classmethod
    def trace(
        cls,
        soft_map: np.ndarray,
        size: tuple[int, int],
        *,
        found: bool,
        clicks: Iterable[tuple[float, float, bool]] = (),
    ) -> "Outline":
        """`clicks` are x and y as shares of the photo, and whether on an object, which then counts however small."""
        height, width = soft_map.shape
        soft_map = resize_map(soft_map, (min(width, size[0]), min(height, size[1]))).clip(0, 1)
        levels = (soft_map * CERTAIN).round().astype(np.uint16)
        return cls(size, levels, _instance_map((levels > MASK_LEVEL * CERTAIN) & found, clicks))

    @property
    def soft_map(self) -> np.ndarray:
        """float32 probabilities over the whole photo, never finer than its pixels."""
        return self.levels / np.float32(CERTAIN)

    @property
    def count(self) -> int:
        return int(self.instance_map.max())

    def small_mask(self, index: int) -> np.ndarray:
        """One object at the soft map's resolution."""
        return (self.instance_map == index + 1) & (self.soft_map > MASK_LEVEL)

    def owners_at(self, size: tuple[int, int]) -> np.ndarray:
        """uint8 at (width, height): each pixel's object number, or 0."""
        owners = cv2.resize(self.instance_map, size, interpolation=cv2.INTER_NEAREST_EXACT)
        if self.count:
            owners *= resize_map(self.soft_map, size) > MASK_LEVEL
        return owners

    @property
    @lru_cache(maxsize=1)  # noqa: B019
    def owners(self) -> np.ndarray:
        """At full size. Only the outline that was last asked keeps it, so that a list of results stays small."""
        return self.owners_at(self.size)

    @cached_property
    def extents(self) -> list[tuple[tuple[int, int, int, int], int]]:
        """Each object's box and area at full size."""
        # Importing SciPy's find_objects would add a fifth of a second to the command's start.
        extents, owners = [], self.owners
        for number in range(1, self.count + 1):
            mask = (owners == number).view(np.uint8)
            left, top, width, height = cv2.boundingRect(mask)
            extents.append(((left, top, left + width, top + height), int(np.count_nonzero(mask))))
        return extents


def _instance_map(mask: np.ndarray, clicks: Iterable[tuple[float, float, bool]]) -> np.ndarray:
    cells, (height, width) = mask.view(np.uint8), mask.shape
    reach = np.ones([2 * round(JOIN_DISTANCE * side / 2) + 1 for side in mask.shape], np.uint8)
    count, groups = cv2.connectedComponents(cv2.dilate(cells, reach))
    # Only a group with a 2 x 2 core is sure to keep a pixel at every enlargement.
    solid = np.bincount(groups[cv2.erode(cells, np.ones((2, 2), np.uint8)) > 0], minlength=count) > 0
    areas = np.bincount(groups[mask], minlength=count) * solid
    counts = areas > LEAST_SHARE * areas.max()
    counts[[groups[int(y * height), int(x * width)] for x, y, on_object in clicks if on_object]] = True
    largest_first = np.argsort(-areas, kind="stable")
    kept = largest_first[(counts & solid)[largest_first]][:MAX_OBJECTS]
    numbers = np.zeros(count, np.uint8)
    numbers[kept] = np.arange(1, len(kept) + 1)
    return numbers[groups]
