"""Arrays of any depth as 8-bit pictures."""

import cv2
import numpy as np
from PIL import Image

from camo_space.errors import CamoSpaceError
from camo_space.imaging.limits import check_size

# Sensors write these depths into 16-bit files without scaling them.
BIT_DEPTHS = (8, 10, 12, 14, 16)
# A frame that uses less than this share of its range is stretched,
NARROW = 0.25
# if it spans this many times the mean step between neighbours. Noise alone spans about four.
LEAST_SPAN = 6


def array_image(array: np.ndarray, name: str) -> Image.Image:
    """H x W, H x W x 1 to 4, or channels first."""
    pixels = array[..., None] if array.ndim == 2 else array
    if pixels.ndim == 3 and pixels.shape[2] > 4 and pixels.shape[0] in (1, 3, 4):
        pixels = np.moveaxis(pixels, 0, 2)
    if pixels.ndim != 3 or not 1 <= pixels.shape[2] <= 4 or pixels.dtype.kind not in "buif":
        raise CamoSpaceError(
            f"{name} has shape {array.shape} and type {array.dtype}; expected numbers as H x W, or H x W x 3 or 4."
            " Pass several photos as a list."
        )
    check_size(pixels.shape[:2], name)
    if pixels.dtype != np.uint8:
        # Alpha has a range of its own: 12-bit colour comes with 16-bit alpha.
        colours, alpha = np.split(pixels, [3 if pixels.shape[2] >= 3 else 1], axis=2)
        pixels = _exposed(colours, name)
        if alpha.size:
            pixels = np.dstack([pixels, eight_bit(alpha, name)])
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def eight_bit(values: np.ndarray, name: str) -> np.ndarray:
    """Scaled from 0..1, or from the least depth that holds the values."""
    if (white := _white(values)) is None:
        raise CamoSpaceError(
            f"{name} holds values from {values.min():g} to {values.max():g}; expected 0 to 1, 255 or 65535."
        )
    return _scaled(values, 0, white)


def _exposed(values: np.ndarray, name: str) -> np.ndarray:
    """As `eight_bit`, but a narrow range, such as a thermal camera's counts or degrees, is stretched."""
    if values.dtype.kind == "f" and (known := np.isfinite(values)).any() and not known.all():
        values = np.where(known, values, values[known].min())
    white = _white(values)
    # One band may be in any unit. Colour out of range is a tensor that was normalised for some other model.
    in_any_unit = values.shape[2] == 1 and values.min() < values.max()
    if not (white or in_any_unit):
        return eight_bit(values, name)
    # The median sees past hot and dead pixels.
    medians = (cv2.medianBlur(band.astype(np.float32), 3) for band in np.moveaxis(values, 2, 0))
    lows, highs = np.array([(median.min(), median.max()) for median in medians], float).T
    low, high = lows.min(), highs.max()
    if white and (high - low >= NARROW * white or _was_eight_bit(values, white)):
        return _scaled(values, 0, white)
    rounding = 0 if values.dtype.kind == "f" else 0.5
    values = values.astype(np.float32).clip(low, high)
    noise = max(rounding, *(np.abs(np.diff(values, axis=axis)).sum() / values.size for axis in (0, 1)))
    if (highs - lows).max() > LEAST_SPAN * noise:
        return _scaled(values, low, high)
    return _scaled(values, 0, white) if white else np.full(values.shape, 128, np.uint8)


def _white(values: np.ndarray) -> int | None:
    low, high = float(values.min()), float(values.max())
    # Resampling overshoots 0..1 a little.
    if values.dtype.kind in "bf" and low >= -0.25 and high <= 1.25:
        return 1
    return next((2**depth - 1 for depth in BIT_DEPTHS if low >= 0 and high < 2**depth), None)


def _was_eight_bit(values: np.ndarray, white: int) -> bool:
    """A dim photo that was only cast, or divided by 255, has nothing between its levels to bring out."""
    levels = np.multiply(values, 255 / white, dtype=np.float32)
    return bool(np.abs(levels - levels.round()).max() < 1e-4)


def _scaled(values: np.ndarray, black: float, white: float) -> np.ndarray:
    # In strips, since floats of a whole large photo would take a gigabyte.
    strips = (np.subtract(strip, black, dtype=np.float32) for strip in np.array_split(values, 16))
    gain = np.float32(255 / (white - black))
    return np.concatenate([(strip * gain).round().clip(0, 255).astype(np.uint8) for strip in strips])
