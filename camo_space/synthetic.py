"""Generated scenes with a known answer: a creature on the ground, hidden as well as asked."""

import cv2
import numpy as np
from PIL import Image

from camo_space.errors import CamoSpaceError

MAX_CREATURES = 6

# Three tones of each ground, dark to light.
GROUNDS = (
    ((74, 58, 36), (128, 102, 62), (186, 160, 108)),
    ((38, 58, 30), (84, 112, 54), (150, 166, 96)),
    ((120, 104, 82), (176, 158, 124), (222, 208, 176)),
    ((58, 62, 62), (112, 116, 108), (172, 172, 158)),
)
SKINS = ((214, 92, 28), (40, 110, 190), (200, 48, 60), (226, 178, 24))

# A creature faces +x within a unit circle. Its parts are ellipses (x, y, half length, half width, degrees),
# mirrored across its spine, and its eye is (x, y, radius).
CREATURES = {
    "beetle": (
        [(-0.18, 0, 0.66, 0.46, 0), (0.45, 0, 0.26, 0.33, 0), (0.72, 0, 0.19, 0.2, 0), (0.55, 0.47, 0.32, 0.06, 55),
         (0.08, 0.58, 0.3, 0.06, 95), (-0.5, 0.54, 0.36, 0.06, 130)],
        (0.79, 0.12, 0.05),
    ),
    "frog": (
        [(-0.08, 0, 0.62, 0.42, 0), (0.5, 0, 0.34, 0.34, 0), (0.6, 0.24, 0.14, 0.14, 0), (0.36, 0.5, 0.28, 0.09, 60),
         (-0.34, 0.5, 0.36, 0.16, 40), (-0.4, 0.72, 0.36, 0.09, 5)],
        (0.61, 0.24, 0.08),
    ),
    "moth": (
        [(0, 0, 0.56, 0.14, 0), (0.56, 0, 0.16, 0.16, 0), (0.26, 0.48, 0.52, 0.3, 70), (-0.27, 0.34, 0.4, 0.28, 120)],
        (0.62, 0.09, 0.05),
    ),
    "fish": (
        [(0.18, 0, 0.76, 0.44, 0), (-0.45, 0, 0.34, 0.16, 0), (-0.76, 0.15, 0.28, 0.13, 135),
         (0.02, 0.4, 0.34, 0.14, 165)],
        (0.64, 0.12, 0.07),
    ),
}  # fmt: skip


def generate_scene(
    seed: int, *, camouflage: float = 0.3, size: tuple[int, int] = (512, 384), objects: int = 1
) -> tuple[Image.Image, np.ndarray]:
    """A picture of `size` (width, height) and its true mask, H x W bool.

    `camouflage` runs from 0, a creature in plain sight, to 1, one with the ground's own pattern and no shadow.
    It changes nothing else, so one seed gives the same mask at every strength.
    """
    if not 0 <= camouflage <= 1 or not 0 <= objects <= MAX_CREATURES:
        raise CamoSpaceError(
            f"camouflage is {camouflage} and objects is {objects}; expected 0 to 1, and 0 to {MAX_CREATURES}."
        )
    random = np.random.default_rng(seed)
    tones = np.array(GROUNDS[random.integers(len(GROUNDS))], np.float32)
    picture, disguise = _ground(random, size, tones), _ground(random, size, tones)
    mask = np.zeros(picture.shape[:2], bool)
    lane = size[0] / max(objects, 1)
    for index in range(objects):
        radius = min(lane, size[1]) * random.uniform(0.27, 0.36)
        centre = (
            random.uniform(index * lane + 1.1 * radius, (index + 1) * lane - 1.1 * radius),
            random.uniform(1.1 * radius, size[1] - 1.1 * radius),
        )
        body, eyes = _creature(random, size, centre, radius)
        skin = _skin(random, size, body, eyes, radius)
        shadow = cv2.GaussianBlur(np.roll(body, round(radius / 14), axis=(0, 1)), (0, 0), radius / 16)
        picture *= 1 - 0.7 * (1 - camouflage) * shadow[..., None]
        picture += body[..., None] * (camouflage * disguise + (1 - camouflage) * skin - picture)
        mask |= body > 0.5
    return Image.fromarray(picture.clip(0, 255).astype(np.uint8)), mask


def _noise(random: np.random.Generator, size: tuple[int, int], cells: int) -> np.ndarray:
    """Smooth noise of about unit variance, with `cells` bumps across the picture."""
    rows = max(2, round(cells * size[1] / size[0]))
    return cv2.resize(random.standard_normal((rows, cells), np.float32), size, interpolation=cv2.INTER_CUBIC)


def _ground(random: np.random.Generator, size: tuple[int, int], tones: np.ndarray) -> np.ndarray:
    relief = sum(
        weight * _noise(random, size, cells) for cells, weight in ((7, 0.25), (24, 0.4), (64, 0.5), (160, 0.4))
    )
    ground = np.stack([np.interp(relief, (-1.6, 0, 1.6), channel) for channel in tones.T], axis=-1)
    return (
        ground * (1 + 0.12 * np.roll(grit := _noise(random, size, 110), 1, axis=0) - 0.12 * grit)[..., None]
    ).astype(np.float32)


def _creature(
    random: np.random.Generator, size: tuple[int, int], centre: tuple[float, float], radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """How much of each pixel the body covers, and the eyes."""
    parts, (eye_x, eye_y, eye_radius) = list(CREATURES.values())[random.integers(len(CREATURES))]
    heading = random.uniform(0, 360)
    turn = radius * np.exp(1j * np.radians(heading))

    def paint(ellipses: list[tuple[float, ...]]) -> np.ndarray:
        layer = np.zeros(size[::-1], np.uint8)
        for x, y, length, width, degrees in ellipses:
            for side in (1, -1):
                spot = complex(*centre) + turn * complex(x, side * y)
                shape = ((spot.real, spot.imag), (2 * radius * length, 2 * radius * width), heading + side * degrees)
                cv2.ellipse(layer, shape, 255, cv2.FILLED, cv2.LINE_AA)
        return layer.astype(np.float32) / 255

    return paint(list(parts)), paint([(eye_x, eye_y, eye_radius, eye_radius, 0)])


def _skin(
    random: np.random.Generator, size: tuple[int, int], body: np.ndarray, eyes: np.ndarray, radius: float
) -> np.ndarray:
    colour = np.array(SKINS[random.integers(len(SKINS))], np.float32)
    spots = np.clip(4 * (_noise(random, size, 36) - 0.7), 0, 1)
    depth = cv2.distanceTransform((body > 0.5).astype(np.uint8), cv2.DIST_L2, 5)
    height = cv2.GaussianBlur(np.sqrt(depth * radius), (0, 0), radius / 40)
    light = np.clip(0.95 + 0.35 * np.sum(np.gradient(height), axis=0).clip(-1.5, 1.5), 0.4, 1.4)
    return colour * (light * (1 - 0.55 * spots) * (1 - 0.95 * eyes))[..., None]
