"""A soft map split into separate objects at low resolution, and enlarged on demand."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

MASK_LEVEL = 0.5
MAX_OBJECTS = 32
# Parts this near each other, as a share of the side, are one animal behind a twig.
JOIN_DISTANCE = 0.02
# A part under this share of the largest is a stray piece of its nearest neighbour.
LEAST_SHARE = 0.03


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
    soft_map: np.ndarray
    """Probabilities over the whole photo, never finer than its pixels."""
    territories: np.ndarray
    """uint8, shaped as `soft_map`: the number, from 1, of the nearest object. All zero without objects."""

    @classmethod
    def trace(cls, soft_map: np.ndarray, size: tuple[int, int], *, found: bool) -> "Outline":
        height, width = soft_map.shape
        soft_map = resize_map(soft_map, (min(width, size[0]), min(height, size[1]))).clip(0, 1)
        return cls(size, soft_map, _territories(soft_map > MASK_LEVEL) if found else np.zeros(soft_map.shape, np.uint8))

    @property
    def count(self) -> int:
        return int(self.territories.max())

    def small_mask(self, index: int) -> np.ndarray:
        """One object at the soft map's resolution."""
        return (self.territories == index + 1) & (self.soft_map > MASK_LEVEL)

    def owners_at(self, size: tuple[int, int]) -> np.ndarray:
        """uint8 at (width, height): each pixel's object number, or 0."""
        owners = cv2.resize(self.territories, size, interpolation=cv2.INTER_NEAREST_EXACT)
        if self.count:
            owners *= resize_map(self.soft_map, size) > MASK_LEVEL
        return owners

    @cached_property
    def owners(self) -> np.ndarray:
        return self.owners_at(self.size)

    @cached_property
    def extents(self) -> list[tuple[tuple[int, int, int, int], int]]:
        """Each object's box and area at full size."""
        extents = []
        for number in range(1, self.count + 1):
            mask = (self.owners == number).view(np.uint8)
            left, top, width, height = cv2.boundingRect(mask)
            extents.append(((left, top, left + width, top + height), int(np.count_nonzero(mask))))
        return extents


def _territories(mask: np.ndarray) -> np.ndarray:
    cells = mask.astype(np.uint8)
    reach = np.ones([2 * round(JOIN_DISTANCE * side / 2) + 1 for side in mask.shape], np.uint8)
    count, groups = cv2.connectedComponents(cv2.dilate(cells, reach))
    areas = np.bincount(groups[mask], minlength=count)
    # Only a group with a 2 x 2 core is sure to keep a pixel at every enlargement.
    solid = np.bincount(groups[cv2.erode(cells, np.ones((2, 2), np.uint8)) > 0], minlength=count) > 0
    areas[~solid] = 0
    kept = [
        group for group in np.argsort(-areas, kind="stable")[:MAX_OBJECTS] if areas[group] > LEAST_SHARE * areas.max()
    ]
    if len(kept) < 2:
        return np.full(mask.shape, len(kept), np.uint8)
    distances = [cv2.distanceTransform((groups != group).view(np.uint8), cv2.DIST_L2, 3) for group in kept]
    return (np.argmin(distances, axis=0) + 1).astype(np.uint8)
