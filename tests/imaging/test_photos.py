import hashlib
import io
import pickle
import struct
import zlib
from datetime import datetime

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

from camo_space import CamoSpaceError
from camo_space.imaging.photos import load_photo, open_image
from tests.imaging.pictures import GREY, PICTURE, PIXELS, difference, encoded, tiff


def turned_by(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_upright_as_a_viewer_shows_it(format, orientation):
    shown = ImageOps.exif_transpose(Image.open(io.BytesIO(encoded(PICTURE, "PNG", exif=turned_by(orientation)))))
    data = encoded(PICTURE, format, exif=turned_by(orientation).tobytes())
    for photo in (load_photo(data), load_photo(Image.open(io.BytesIO(data)))):
        assert photo.size == shown.size
        assert difference(photo.full(), shown) < 8
        assert load_photo(photo.working).size == shown.size


@pytest.mark.parametrize(
    ("mode", "format"),
    [("RGBA", "PNG"), ("P", "PNG"), ("P", "GIF"), ("CMYK", "JPEG"), ("CMYK", "TIFF"), ("LAB", "TIFF"), ("RGB", "BMP")],
)
def test_colour_modes(mode, format):
    image = PICTURE.quantize(4) if mode == "P" else PICTURE.convert(mode)
    assert difference(load_photo(encoded(image, format)).working, PIXELS) < 8


@pytest.mark.parametrize("mode", ["L", "LA"])
def test_grey(mode):
    assert difference(load_photo(encoded(PICTURE.convert(mode), "PNG")).working, GREY) == 0


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("depth", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_sixteen_bit_files_keep_their_brightness(suffix, depth, channels):
    expected = GREY if channels == 1 else PIXELS
    deep = (expected / 255 * (2**depth - 1)).round().astype(np.uint16)
    if channels > 1:
        deep = np.dstack([deep[..., ::-1], np.full(GREY.shape, 65535, np.uint16)])[..., :channels]
    assert difference(load_photo(cv2.imencode(suffix, deep)[1].tobytes()).working, expected) < 1


def test_a_rotated_twelve_bit_tiff():
    data = tiff((PIXELS.astype(np.uint16) * 16, {"extratags": [(274, "H", 1, 6, True)]}))
    assert difference(load_photo(data).working, np.rot90(PIXELS, -1)) < 1


def test_transparency_shows_white_and_not_the_pixels_under_it():
    layer = PICTURE.convert("RGBA")
    layer.paste((0, 0, 0, 0), (0, 0, 32, 24))
    palette = encoded(PICTURE.quantize(4), "PNG", transparency=PICTURE.quantize(4).getpixel((0, 0)))
    for source in (layer, np.asarray(layer), encoded(layer, "PNG"), palette):
        working = load_photo(source).working
        assert (working.getpixel((0, 0)), working.getpixel((63, 47))) == ((255, 255, 255), (240, 240, 30))


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (PIXELS, PIXELS),
        (PIXELS[:, ::-1], PIXELS[:, ::-1]),
        (PIXELS.transpose(2, 0, 1), PIXELS),
        (PIXELS / 255, PIXELS),
        (PIXELS.astype(np.float16), PIXELS),
        (PIXELS.astype(np.int64), PIXELS),
        (PIXELS.astype(">u2") * 257, PIXELS),
        (GREY, GREY),
        (GREY[..., None], GREY),
        (GREY > 100, (GREY > 100) * 255),
        (np.zeros((1, 1, 3)), np.zeros((1, 1, 3))),
    ],
)
def test_arrays(array, expected):
    assert difference(load_photo(array).working, expected) == 0


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.zeros((2, 8, 8, 3)), "as a list"),
        (np.zeros(8), r"shape \(8,\)"),
        (np.zeros((0, 8, 3)), "no pixels"),
        (np.full((8, 8), np.nan), "nan"),
        (np.full((8, 8), -2.0), "from -2"),
        (np.full((8, 8), "a"), "expected numbers"),
        (np.broadcast_to(np.uint8(0), (20000, 20000)), "200 megapixels"),
        (np.zeros((2, 1_000_001), np.uint8), "a side of 1,000,001 pixels"),
        (np.linspace(-2, 2, 192).reshape(8, 8, 3), "from -2 to 2"),
        (None, "NoneType"),
        (b"", "empty"),
        ("https://example.invalid/frog.jpg", "Download it"),
        ("frog\0.jpg", "no file"),
        pytest.param("x" * 5000, "cannot be read|no file", id="long name"),
    ],
)
def test_what_is_no_photo_is_refused(source, message):
    with pytest.raises(CamoSpaceError, match=message):
        load_photo(source)


def test_a_photo_does_not_change_with_its_source():
    array, image = GREY.copy(), PICTURE.copy()
    from_array, from_image = load_photo(array), load_photo(image)
    array[:] = 0
    image.paste(0, (0, 0, 64, 48))
    assert difference(from_array.working, GREY) == difference(from_image.working, PIXELS) == 0


def test_the_digest_tells_shapes_apart():
    assert load_photo(np.zeros((4, 6), np.uint8)).digest != load_photo(np.zeros((6, 4), np.uint8)).digest


def test_an_image_closed_before_it_was_read(tmp_path):
    PICTURE.save(tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as image:
        pass
    with pytest.raises(CamoSpaceError, match="closed"):
        load_photo(image)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "BMP"])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_a_cut_off_file_is_refused_by_name(tmp_path, format):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8))
    data = encoded(noise, format)
    for length in (0, 10, len(data) // 2, len(data) * 9 // 10):
        (tmp_path / "frog.img").write_bytes(data[:length])
        with pytest.raises(CamoSpaceError, match=r"^frog\.img is"):
            load_photo(tmp_path / "frog.img")


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(CamoSpaceError, match=r"no file .*frog\.jpg"):
        load_photo(tmp_path / "frog.jpg")
    with pytest.raises(CamoSpaceError, match="is a folder"):
        load_photo(tmp_path)


def png_that_claims(side):
    data = bytearray(encoded(PICTURE, "PNG"))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [15000, 60000])
@pytest.mark.parametrize("callers", [Image.MAX_IMAGE_PIXELS, None, 10**10])
def test_too_many_pixels_are_refused_from_the_header(monkeypatch, side, callers):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", callers)
    with pytest.raises(CamoSpaceError, match=r"vast\.png has more pixels than the limit of 200 megapixels"):
        load_photo(png_that_claims(side), name="vast.png")
    assert callers == Image.MAX_IMAGE_PIXELS


@pytest.mark.filterwarnings("error")
def test_we_open_more_than_pillow_does_and_leave_its_limit_alone():
    with open_image(png_that_claims(14000), "vast.png") as image:
        assert image.size == (14000, 14000)
        with pytest.raises(Image.DecompressionBombError):
            Image.open(io.BytesIO(png_that_claims(14000)))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("limit", [1000, 3000])
def test_the_limit_that_the_caller_gave_pillow_holds_and_is_named(monkeypatch, limit):
    files = [encoded(PICTURE, format) for format in ("JPEG", "PNG", "HEIF")] + [tiff((GREY / 255, {}))]
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", limit)
    for data in files:
        with pytest.raises(CamoSpaceError, match=rf"limit of {limit:,} .*PIL\.Image\.MAX_IMAGE_PIXELS"):
            load_photo(data)
    assert load_photo(encoded(PICTURE.reduce(2), "PNG")).size == (32, 24)


@pytest.mark.parametrize("kind", ["add_text", "add_itxt"])
@pytest.mark.parametrize("after_the_pixels", [False, True])
def test_a_png_with_a_long_history(kind, after_the_pixels):
    texts, data = PngImagePlugin.PngInfo(), encoded(PICTURE, "PNG", exif=turned_by(6))
    getattr(texts, kind)("history", "edited " * 400_000, zip=True)
    file, place = io.BytesIO(), -12 if after_the_pixels else 33
    PngImagePlugin.putchunk(file, *texts.chunks[0][:2])
    photo = load_photo(data[:place] + file.getvalue() * 3 + data[place:])
    assert difference(photo.working, np.rot90(PIXELS, -1)) == 0


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::PIL.Image.DecompressionBombWarning")
@given(st.sampled_from(["JPEG", "PNG", "WEBP", "GIF"]), st.lists(st.tuples(st.integers(0, 150), st.integers(0, 255))))
def test_damage_gives_a_photo_or_a_message(format, changes):
    data = bytearray(encoded(PICTURE, format, exif=turned_by(6)))
    for place, value in changes[:4]:
        data[place % len(data)] = value
    try:
        photo = load_photo(data, name="frog")
    except CamoSpaceError as error:
        assert str(error).startswith("frog ")
    else:
        assert photo.working.mode == "RGB"


@pytest.mark.parametrize(("suffix", "orientation"), [(".JPG", 6), (".png", 8), (".tif", 1)])
def test_a_large_photo_is_reduced_and_outlives_its_file(tmp_path, suffix, orientation):
    path = tmp_path / f"Лягушка 蛙{suffix}"
    PICTURE.resize((2101, 1403), Image.Resampling.NEAREST).save(path, exif=turned_by(orientation), compress_level=1)
    shown, digest = ImageOps.exif_transpose(Image.open(path)), hashlib.sha256(path.read_bytes()).hexdigest()
    photo = load_photo(path)
    path.unlink()
    photo = pickle.loads(pickle.dumps(photo))
    assert (photo.name, photo.size, photo.digest) == (path.name, shown.size, digest)
    assert difference(photo.working, shown.reduce(2)) < 1
    assert difference(photo.full(), shown) == 0


@pytest.mark.parametrize(
    ("size", "working"),
    [((1, 1), (1, 1)), ((2047, 1100), (2047, 1100)), ((9000, 300), (9000, 300)), ((4100, 2100), (1025, 525))],
)
def test_the_working_size(size, working):
    blank = Image.new("L", size)
    for photo in (load_photo(encoded(blank, "JPEG")), load_photo(blank)):
        assert (photo.size, photo.working.size, photo.full().size) == (size, working, size)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "HEIF"])
@pytest.mark.parametrize(
    ("original", "expected"),
    [("2024:05:01 06:30:00", datetime(2024, 5, 1, 6, 30)), ("0000:00:00 00:00:00", datetime(2025, 1, 2, 3, 4, 5))],
)
def test_capture_time(format, original, expected):
    exif = Image.Exif()
    exif[ExifTags.Base.DateTime] = "2025:01:02 03:04:05"
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = original
    assert load_photo(encoded(PICTURE, format, exif=exif.tobytes())).captured_at == expected
    assert load_photo(encoded(PICTURE, format)).captured_at is None


def test_damaged_metadata_does_not_cost_the_photo():
    assert load_photo(encoded(PICTURE, "JPEG", exif=b"Exif\0\0nonsense")).size == PICTURE.size


@pytest.mark.parametrize(
    "note",
    [
        b"\x01\xf1\x03\0".ljust(22, b"\0") + struct.pack("<6H", 45, 30, 21, 6, 11, 2023),
        b"\x01\xf1\x02\0".ljust(22, b"\0") + struct.pack(">6H", 45, 30, 21, 6, 11, 2023),
        b"RECONYXH2".ljust(62, b"\0") + struct.pack("<6H", 45, 30, 21, 11, 6, 2023),
        b"RECONYXHF4K".ljust(47, b"\0") + struct.pack("<5BH", 45, 30, 21, 11, 6, 2023),
        b"RECONYXMF".ljust(78, b"\0") + struct.pack("<6H", 45, 30, 21, 6, 11, 2023),
        b"RECONYXUF".ljust(59, b"\0") + struct.pack("<5BH", 45, 30, 21, 11, 6, 2023),
    ],
    ids=["HyperFire", "swapped", "HyperFire 2", "HyperFire 4K", "MicroFire", "UltraFire"],
)
def test_reconyx_gives_the_time_in_its_maker_note(note):
    for written, expected in ((note, datetime(2023, 6, 11, 21, 30, 45)), (note[:-1], datetime(2025, 1, 2, 3, 4, 5))):
        exif = Image.Exif()
        exif[ExifTags.Base.DateTime] = "2025:01:02 03:04:05"
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.MakerNote] = written
        assert load_photo(encoded(PICTURE, "JPEG", exif=exif.tobytes())).captured_at == expected


@pytest.mark.parametrize("size", [(300, 200), (2100, 1400)])
def test_a_released_photo_reads_its_file_again(tmp_path, monkeypatch, size):
    monkeypatch.chdir(tmp_path)
    PICTURE.resize(size).save("frog.jpg", exif=turned_by(6))
    photo = load_photo("frog.jpg")
    monkeypatch.chdir(tmp_path.parent)
    pickled = pickle.dumps(photo.released())
    released = pickle.loads(pickled).released()
    assert len(pickled) < 1000
    assert (released.size, released.working, released.full()) == (photo.size, photo.working, photo.full())
    assert pickle.dumps(released) == pickle.dumps(pickle.loads(pickled))
    PICTURE.resize(size).save(tmp_path / "frog.jpg")
    with pytest.raises(CamoSpaceError, match=r"frog\.jpg has changed"):
        released.full()
    (tmp_path / "frog.jpg").unlink()
    with pytest.raises(CamoSpaceError, match=r"frog\.jpg has gone"):
        released.full()


def test_a_released_photo_without_a_file_keeps_what_it_came_as():
    data = encoded(PICTURE, "PNG")
    assert len(pickle.dumps(load_photo(data).released())) < len(data) + 1000
    assert load_photo(data).released().working == load_photo(PIXELS).released().working == PICTURE
