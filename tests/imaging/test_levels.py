import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from camo_space.imaging.photos import load_photo
from tests.imaging.pictures import PIXELS, difference, tiff

WARMTH = np.tile(np.linspace(0, 0.3, 160), (120, 1))
WARMTH[50:58, 70:80] = 1
NOISY = WARMTH + np.random.default_rng(0).normal(0, 0.005, WARMTH.shape)


@pytest.mark.parametrize(
    "frame",
    [
        np.uint16(7300 + 400 * NOISY),
        np.uint16(29300 + 900 * NOISY),
        np.int16(-500 + 900 * NOISY),
        np.uint32(293_000 + 9000 * NOISY),
        np.float32(18 + 15 * NOISY),
        np.float32(-12 + 30 * NOISY),
        290 + 12 * NOISY,
        np.float32(0.4 + 0.01 * NOISY),
    ],
    ids=["counts", "centikelvin", "signed", "millikelvin", "Celsius", "winter", "kelvin", "reflectance"],
)
def test_a_narrow_range_is_stretched_past_hot_and_dead_pixels(frame):
    frame = frame.copy()
    frame[10, 10], frame[100, 20] = 2 * frame.max(), 0
    for source in (frame, tiff((frame, {}))):
        assert difference(load_photo(source).working, 255 * WARMTH) < 3


@pytest.mark.parametrize("channels", [1, 3])
def test_a_thermal_png(channels):
    png = cv2.imencode(".png", np.dstack([np.uint16(29300 + 900 * NOISY)] * channels))[1].tobytes()
    assert difference(load_photo(png).working, 255 * WARMTH) < 3


@pytest.mark.parametrize("gap", [np.nan, -9999])
def test_gaps_in_a_mosaic_are_black(gap):
    frame = np.float32(18 + 15 * NOISY)
    frame[:20, :8] = gap
    photo = load_photo(tiff((frame, {"extratags": [(42113, "s", 0, str(gap), True)]})))
    assert difference(photo.working, 255 * WARMTH) < 5


@given(
    seed=st.integers(0, 999),
    shape=st.sampled_from([(48, 64), (240, 320)]),
    level=st.sampled_from(
        [(7400, 1, np.uint16), (29500, 1, np.uint16), (21, 0.01, np.float32), (-8, 0.01, np.float32)]
    ),
    noise=st.sampled_from([0.3, 2, 30]),
)
def test_sensor_noise_is_not_stretched(seed, shape, level, noise):
    mean, unit, dtype = level
    frame = np.random.default_rng(seed).normal(mean, unit * noise, shape).astype(dtype)
    frame[5, 5] += 300 * unit
    assert np.ptp(load_photo(frame).working) <= 6


@pytest.mark.parametrize("cast", [np.float32, np.int64, lambda p: p / 255, lambda p: p * np.uint16(257)])
def test_a_dim_photo_stays_dim_in_any_type(cast):
    dim = PIXELS // 5 + 64
    assert difference(load_photo(cast(dim)).working, dim) == 0
