import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageCms

from camo_space.imaging import drawing
from camo_space.imaging.photos import load_photo
from tests.imaging.pictures import GREY, PICTURE, PIXELS, difference, encoded, tiff

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# Still called sRGB, but with the red and blue primaries exchanged.
SWAPPED = SRGB.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")


def profile_of(space, connection, tag, body):
    header = struct.pack(">I4xI4s4s4s12x4s", 144 + len(body), 0x02100000, b"prtr", space, connection, b"acsp")
    return header.ljust(128, b"\0") + struct.pack(">I4sII", 1, tag, 144, len(body)) + body


LINEAR_GREY = profile_of(b"GRAY", b"XYZ ", b"kTRC", b"curv" + bytes(8))
# A press on which every ink is the same grey, of lightness 50.
GREY_PRESS = profile_of(
    b"CMYK",
    b"Lab ",
    b"A2B0",
    struct.pack(">4s4x3Bx9i", b"mft1", 4, 3, 2, *np.eye(3, dtype=int).ravel() << 16)
    + bytes(range(256)) * 4
    + bytes([255, 128, 128] + [128, 128, 128] * 14 + [0, 128, 128])
    + bytes(range(256)) * 3,
)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "HEIF", "TIFF", "WEBP", "AVIF"])
def test_a_profile_is_applied_once(format):
    data = encoded(PICTURE, format, icc_profile=SWAPPED)
    for photo in (load_photo(data), load_photo(Image.open(io.BytesIO(data)).copy())):
        for picture in (photo.working, photo.with_transparency(), load_photo(photo.working).working):
            assert difference(picture, PIXELS[..., ::-1]) < 8


def test_a_profile_of_a_palette_or_of_sixteen_bits():
    palette = encoded(PICTURE.quantize(4), "PNG", icc_profile=SWAPPED)
    for data in (palette, tiff((PIXELS * np.uint16(257), {"iccprofile": SWAPPED}))):
        assert difference(load_photo(data).working, PIXELS[..., ::-1]) < 1


def test_transparency_outlasts_a_profile():
    layer = Image.new("RGBA", (8, 8), (200, 100, 20, 128))
    photo = load_photo(encoded(layer, "PNG", icc_profile=SWAPPED))
    assert drawing.cutout(photo, np.ones((8, 8), bool)).getpixel((0, 0)) == (20, 100, 200, 128)


@pytest.mark.parametrize(("mode", "format"), [("L", "JPEG"), ("L", "TIFF"), ("LA", "PNG")])
def test_a_grey_profile(mode, format):
    photo = load_photo(encoded(PICTURE.convert(mode), format, icc_profile=LINEAR_GREY))
    assert difference(photo.working, 255 * (1.055 * (GREY / 255) ** (1 / 2.4) - 0.055)) < 2


@pytest.mark.parametrize("format", ["JPEG", "TIFF"])
def test_a_cmyk_profile(format):
    photo = load_photo(encoded(Image.new("CMYK", (8, 8), (255, 0, 0, 0)), format, icc_profile=GREY_PRESS))
    assert difference(photo.working, np.full((8, 8), 119)) < 2


@pytest.mark.parametrize("profile", [SRGB, b"nonsense", SWAPPED[:300], LINEAR_GREY, GREY_PRESS], ids=range(5))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
def test_srgb_and_a_damaged_or_stray_profile_change_no_pixel(profile, format):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8))
    data = encoded(noise, format, icc_profile=profile)
    assert difference(load_photo(data).working, Image.open(io.BytesIO(data))) == 0
