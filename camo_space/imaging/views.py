"""The part of a photo that an encoder sees."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the photo's width and height."""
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
