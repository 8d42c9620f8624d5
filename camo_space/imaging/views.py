"""The part of a photo that an encoder sees."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the photo's width and height."""
Point = tuple[float, float, bool]
"""x and y as shares of a photo's or a view's width and height, and whether that spot is on the object."""

WHOLE: Box = (0.0, 0.0, 1.0, 1.0)


@dataclass(frozen=True)
class View:
    """The part of a photo that an encoder sees, squashed to a square."""

    crop: Box = WHOLE
    flip: bool = False

    @property
    def area(self) -> float:
        """As a share of the photo's."""
        return (self.crop[2] - self.crop[0]) * (self.crop[3] - self.crop[1])

    def to_photo(self, x: float, y: float) -> tuple[float, float]:
        """From shares of the crop to shares of the photo."""
        left, top, right, bottom = self.crop
        return left + x * (right - left), top + y * (bottom - top)

    def from_photo(self, x: float, y: float) -> tuple[float, float]:
        left, top, right, bottom = self.crop
        return (x - left) / (right - left), (y - top) / (bottom - top)

    def render(
        self, image: Image.Image, size: int, resample: Image.Resampling = Image.Resampling.BICUBIC
    ) -> np.ndarray:
        left, top, right, bottom = self.crop
        box = (left * image.width, top * image.height, right * image.width, bottom * image.height)
        return self.oriented(np.asarray(image.resize((size, size), resample, box)))

    def oriented(self, grid: np.ndarray) -> np.ndarray:
        """Mirrored if this view is: from the photo's way round to the view's, or back."""
        return np.ascontiguousarray(grid[:, ::-1]) if self.flip else grid

    def coverage(self, mask: np.ndarray, size: int) -> np.ndarray:
        """Each cell's share of foreground, as size x size float32."""
        return self.render(Image.fromarray(mask.astype(np.float32)), size, Image.Resampling.BOX)


PLAIN = View()
