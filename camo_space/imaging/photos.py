"""Photos as people save them, turned into upright sRGB."""

import dataclasses
import hashlib
import io
import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from camo_space.errors import CamoSpaceError
from camo_space.imaging import limits, pngs
from camo_space.imaging.capture_times import capture_time
from camo_space.imaging.levels import array_image
from camo_space.imaging.profiles import in_srgb

PhotoSource = str | os.PathLike[str] | bytes | Image.Image | np.ndarray

# Encoders see at most 1024 px, so a copy of about that size serves every pass.
WORKING_SIDE = 1024
# Named one by one, since some of Pillow's other readers start outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "BMP", "GIF", "JPEG2000", "PPM")
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".tif", ".tiff", ".heic", ".heif", ".hif", ".avif"}
    | {".bmp", ".gif", ".jp2", ".ppm", ".pgm", ".pbm"}
)

_TIFF = re.compile(rb"II[*+]\0|MM\0[*+]")
# Canon's CR2, CR3 and CRW, Phase One's, Olympus's, Panasonic's, Fujifilm's, Minolta's and Sigma's.
_CAMERA_RAW = re.compile(
    rb"II\*\0....(CR\x02|IIII)|....ftypcrx |II....HEAPCCDR|IIR[OS]|MMOR|IIU\0|FUJIFILM|\0MRM|FOVb", re.DOTALL
)
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_DECODER_ERRORS = (
    *(OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, LookupError, ArithmeticError),
    struct.error,
)

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


@dataclass(frozen=True, eq=False)
class Photo:
    """A decoded photo. Sizes and coordinates are those that a viewer shows."""

    name: str
    size: tuple[int, int]
    """Width and height at full size."""
    digest: str
    """Identifies the content, for caches."""
    captured_at: datetime | None
    original: bytes | Image.Image | Path = field(repr=False)
    """The encoded bytes, the full picture if it came decoded, or, once released, its file."""
    path: Path | None = field(default=None, repr=False)
    _working: Image.Image | None = field(default=None, repr=False)

    @property
    def working(self) -> Image.Image:
        """Upright RGB; reduced when the photo is much larger than `WORKING_SIDE`."""
        return self._working or _from_bytes(self._encoded(), self.name).working

    def full(self) -> Image.Image:
        """Upright RGB at full size. A large or released photo is decoded anew on each call."""
        if self._working and self._working.size == self.size:
            return self._working
        return _on_white(self.with_transparency())

    def with_transparency(self) -> Image.Image:
        """As `full`, but RGBA where the photo has transparency."""
        if isinstance(self.original, Image.Image):
            return self.original
        data = self._encoded()
        with open_image(data, self.name) as image:
            return _upright(_in_colour(image, self.name, data), image)

    def released(self) -> "Photo":
        """Without its pixels, which each picture then reads again. One that came decoded has no other copy."""
        if isinstance(self.original, Image.Image):
            return self
        return dataclasses.replace(self, original=self.path or self.original, _working=None)

    def _encoded(self) -> bytes:
        if isinstance(self.original, bytes):
            return self.original
        data = read_file(self.path) if self.path and self.path.is_file() else b""
        if hashlib.sha256(data).hexdigest() != self.digest:
            raise CamoSpaceError(
                f"{self.path} has {'changed' if data else 'gone'} since it was segmented, and this result keeps no "
                "copy to draw on. Put the file back, or segment it again."
            )
        return data


def load_photo(source: "PhotoSource | Photo", *, name: str | None = None) -> Photo:
    """Read a path, encoded bytes, a PIL image or an H x W (x C) array."""
    if isinstance(source, Photo):
        return source
    if isinstance(source, np.ndarray):
        return _from_image(array_image(source, name or "the array"), name or "the array")
    if isinstance(source, Image.Image):
        return _from_image(source, name or "the image")
    if isinstance(source, bytes | bytearray | memoryview):
        return _from_bytes(bytes(source), name or "the photo")
    if isinstance(source, str | os.PathLike):
        return _from_bytes(read_file(source, name), name or Path(source).name, Path(source).expanduser().absolute())
    raise CamoSpaceError(
        f"The photo is of type {type(source).__name__}; expected a path, bytes, a PIL image or a NumPy array."
    )


def read_file(path: str | os.PathLike[str], name: str | None = None) -> bytes:
    name = name or f"{os.fspath(path):.300}"
    try:
        file = Path(path).expanduser()
        if file.is_dir():
            raise CamoSpaceError(f"{name} is a folder; expected one photo. `camo-space segment` takes folders.")
        if not file.is_file():
            advice = "Download it first." if "://" in os.fspath(path) else "Check the path."
            raise CamoSpaceError(f"There is no file {name}. {advice}")
        if file.stat().st_size > limits.MAX_FILE_BYTES:
            raise CamoSpaceError(f"{name} is over the limit of {limits.MAX_FILE_BYTES // 2**30} GB. Save it smaller.")
        return file.read_bytes()
    except (OSError, RuntimeError) as error:
        raise CamoSpaceError(f"{name} cannot be read: {getattr(error, 'strerror', error)}.") from error


@contextmanager
def open_image(data: bytes, name: str) -> Iterator[Image.Image]:
    """The image, as a rule with only its header read. A failure to decode it within the block names the file."""
    if not data:
        raise CamoSpaceError(f"{name} is empty (0 bytes). Copy it again.")
    with _decoding(name):
        image = _opened(data, name)
        if image is None:
            raise CamoSpaceError(f"{name} is camera raw. Export it as JPEG or TIFF.")
        limits.check_size(image.size, name)
        with limits.decoding_allowed(image):
            yield image


def _opened(data: bytes, name: str) -> Image.Image | None:
    if _CAMERA_RAW.match(data):
        return None
    if _TIFF.match(data):
        from camo_space.imaging.tiffs import open_tiff

        return open_tiff(data, name)
    readable = pngs.without_unreadable_metadata(data) if data.startswith(pngs.SIGNATURE) else data
    return limits.open_header(io.BytesIO(readable), FORMATS)


def orientation_of(image: Image.Image) -> int:
    """The EXIF orientation, 1 to 8, that is still to be applied. Pillow turns a TIFF or HEIC by itself."""
    with suppress(*_DECODER_ERRORS):
        if image.format != "TIFF" and (tag := image.getexif().get(ExifTags.Base.Orientation)) in _TURNS:
            return int(tag)
    return 1


def turn(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def turned_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return (size[1], size[0]) if orientation >= 5 else size


@contextmanager
def _decoding(name: str) -> Iterator[None]:
    try:
        yield
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise limits.too_many_pixels(name) from error
    except UnidentifiedImageError as error:
        raise CamoSpaceError(
            f"{name} is not a photo, or is damaged; expected JPEG, PNG, HEIC, WebP, TIFF, AVIF, BMP or GIF."
        ) from error
    except _DECODER_ERRORS as error:
        reason = " ".join(str(error).split())
        raise CamoSpaceError(f"{name} is cut off or damaged ({reason}). Copy or export it again.") from error


def _reduction(size: tuple[int, int]) -> int:
    """A power of two, as JPEG decodes them. A panorama keeps its short side, which encoders stretch."""
    room = min(max(size) // WORKING_SIDE, 2 * min(size) // WORKING_SIDE)
    return 1 << max(room.bit_length() - 1, 0)


def _from_bytes(data: bytes, name: str, path: Path | None = None) -> Photo:
    with open_image(data, name) as image:
        stored = image.size
        reduction = _reduction(stored)
        image.draft(None, (stored[0] // reduction, stored[1] // reduction))
        working = _reduced(_on_white(_in_colour(image, name, data)), reduction // round(stored[0] / image.width))
        size, digest = turned_size(stored, orientation_of(image)), hashlib.sha256(data).hexdigest()
        return Photo(name, size, digest, _capture_time(image), data, path, _upright(working, image))


def _from_image(image: Image.Image, name: str) -> Photo:
    limits.check_size(image.size, name)
    with _decoding(name):
        if getattr(image, "tile", None):
            if (file := getattr(image, "fp", None)) is None:
                raise CamoSpaceError(
                    f"{name} was closed before its pixels were read. Pass its path, or call load() first."
                )
            if image.format == "TIFF" and image.tell() == 0:
                # Pillow alone would give a raw file's thumbnail, and garble planes of 16 bits.
                file.seek(0)
                return _from_bytes(file.read(), name)
        full = _upright(_in_colour(image, name), image)
    digest = hashlib.sha256(repr(full.size).encode())
    digest.update(full.tobytes())
    working = _reduced(_on_white(full), _reduction(full.size))
    return Photo(name, full.size, digest.hexdigest(), _capture_time(image), full, None, working)


def _in_colour(image: Image.Image, name: str, data: bytes = b"") -> Image.Image:
    image.load()
    if image.mode.startswith(("I", "F")):
        picture = array_image(np.asarray(image), name)
    else:
        picture = pngs.deep_colour_image(data, name) or image
    return in_srgb(picture, image.info.get("icc_profile"))


def _upright(picture: Image.Image, image: Image.Image) -> Image.Image:
    """A plain picture of its own, without `image`'s metadata: no copy is turned twice or tells where it was taken."""
    picture = turn(picture, orientation_of(image))
    picture = picture.copy() if picture is image else picture
    picture.info = {}
    return picture


def _on_white(picture: Image.Image) -> Image.Image:
    if picture.mode == "RGB":
        return picture
    paper = Image.new("RGB", picture.size, "white")
    paper.paste(picture, mask=picture)
    return paper


def _reduced(picture: Image.Image, factor: int) -> Image.Image:
    return picture.reduce(factor) if factor > 1 else picture


def _capture_time(image: Image.Image) -> datetime | None:
    with suppress(*_DECODER_ERRORS):
        exif = image.getexif()
        return capture_time({**exif, **exif.get_ifd(ExifTags.IFD.Exif)})
    return None
