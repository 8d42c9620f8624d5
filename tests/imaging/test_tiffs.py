import io
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from camo_space import CamoSpaceError
from camo_space.imaging.photos import load_photo, open_image
from tests.imaging.pictures import GREY, PICTURE, PIXELS, difference, tiff

RGB = {"photometric": "rgb"}
THUMBNAIL = np.full((12, 16, 3), 90, np.uint8)
DEEP = PIXELS.astype(np.uint16) * 257


@pytest.mark.parametrize(
    "pixels", [PIXELS, DEEP, DEEP >> 4, np.float32(PIXELS / 255), PIXELS / 255], ids=lambda p: p.dtype
)
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize(
    "how", [{}, {"compression": "lzw", "predictor": True}, {"compression": "zlib", "tile": (32, 48)}]
)
def test_every_depth_and_layout_gives_the_same_photo(pixels, planar, how):
    page = (pixels.transpose(2, 0, 1), RGB | how | {"planarconfig": "separate"}) if planar else (pixels, RGB | how)
    assert difference(load_photo(tiff(page, byteorder=">" if planar else "<")).working, PIXELS) == 0


@pytest.mark.parametrize(
    ("pixels", "how", "expected"),
    [
        (np.dstack([DEEP, 0 * GREY]), RGB | {"extrasamples": ["unspecified"]}, PIXELS),
        (np.dstack([PIXELS, GREY, GREY]), RGB | {"extrasamples": ["unspecified"] * 2}, PIXELS),
        (np.dstack([DEEP // 2, 0 * DEEP[..., 0] + 32768]), RGB | {"extrasamples": ["assocalpha"]}, PIXELS / 2 + 127),
        (np.dstack([65535 - DEEP, 0 * GREY]), {"photometric": "separated"}, PIXELS),
        (65535 - GREY * np.uint16(257), {"photometric": "miniswhite"}, GREY),
        (np.stack([GREY * np.uint16(16)] * 5), {"photometric": "minisblack", "planarconfig": "separate"}, GREY),
        (GREY * np.uint16(16), {"bitspersample": 12}, GREY),
    ],
    ids=["infrared band", "five bands", "premultiplied", "CMYK", "white is zero", "multispectral", "packed"],
)
def test_what_the_samples_mean(pixels, how, expected):
    assert difference(load_photo(tiff((pixels, how))).working, expected) <= 1


@pytest.mark.parametrize("pixels", [PIXELS, DEEP], ids=["8 bits", "16 bits"])
@pytest.mark.parametrize("first", [{}, {"subfiletype": 1}, {"subfiletype": 1, "subifds": 1}], ids=str)
@pytest.mark.parametrize(("own_tag", "bigtiff"), [(False, False), (True, True)])
def test_the_photo_is_read_and_not_its_thumbnail(pixels, first, own_tag, bigtiff):
    turned = {"extratags": [(274, "H", 1, 6, True)]}
    thumbnail = (THUMBNAIL, first | turned | {"datetime": "2024:05:01 06:30:00"})
    photo = load_photo(tiff(thumbnail, (pixels, turned if own_tag else {}), bigtiff=bigtiff))
    assert difference(photo.working, np.rot90(PIXELS, -1)) == 0
    assert (photo.size, photo.captured_at) == ((48, 64), datetime(2024, 5, 1, 6, 30))


def test_of_a_stack_the_first_frame_is_read():
    assert difference(load_photo(tiff((PIXELS[:40], {}), *[(255 - PIXELS, {})] * 20)).working, PIXELS[:40]) == 0


def test_a_thumbnail_alone_is_refused():
    with pytest.raises(CamoSpaceError, match="only a thumbnail"):
        load_photo(tiff((THUMBNAIL, {"subfiletype": 1})))


RAWS = {
    "DNG": tiff((THUMBNAIL, {"extratags": [(50706, "B", 4, (1, 4, 0, 0), True)]})),
    "NEF": tiff((THUMBNAIL, {"subfiletype": 1, "subifds": 1}), (DEEP[..., 0], {"photometric": "cfa"})),
    "CR2": b"II*\0\x10\0\0\0CR\x02\0" + bytes(40),
    "CR3": b"\0\0\0\x18ftypcrx " + bytes(40),
    "ORF": b"IIRO\x08\0\0\0" + bytes(40),
    "RAF": b"FUJIFILMCCD-RAW " + bytes(40),
}


@pytest.mark.parametrize("kind", RAWS)
def test_camera_raw_is_refused_as_such(kind):
    with pytest.raises(CamoSpaceError, match=r"^frog is camera raw"):
        load_photo(RAWS[kind], name="frog")


def test_a_tiff_that_the_caller_opened_is_read_as_its_file_would_be():
    with pytest.raises(CamoSpaceError, match="camera raw"):
        load_photo(Image.open(io.BytesIO(RAWS["NEF"])))
    planes = tiff((DEEP.transpose(2, 0, 1), RGB | {"planarconfig": "separate"}))
    assert load_photo(Image.open(io.BytesIO(planes))).working == PICTURE


@pytest.mark.parametrize("dtype", ["u2", ">u2", "i2", "i4", "f4", "f8"])
def test_a_label_map_keeps_its_values(dtype):
    labels = (GREY // 50).astype(dtype)
    with open_image(tiff((labels, {})), "mask") as image:
        assert np.array_equal(image, labels)


@given(st.sampled_from([None, "lzw"]), st.lists(st.tuples(st.integers(4, 400), st.integers(0, 255)), max_size=3))
@pytest.mark.filterwarnings("ignore")
def test_damage_gives_a_photo_or_a_message(compression, changes):
    data = bytearray(tiff((DEEP, {"compression": compression})))
    for place, value in changes:
        data[place] = value
    try:
        assert load_photo(data, name="frog").working.mode == "RGB"
    except CamoSpaceError as error:
        assert str(error).startswith("frog ")


@pytest.mark.parametrize("compression", [None, "lzw", "zlib"])
def test_a_cut_off_deep_file_is_refused(compression):
    data = tiff((DEEP, {"compression": compression, "rowsperstrip": 8}))
    with pytest.raises(CamoSpaceError, match="cut off"):
        load_photo(data[: len(data) * 9 // 10])
