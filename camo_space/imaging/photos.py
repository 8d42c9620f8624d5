"""Photos as people save them, turned into upright RGB."""

import hashlib
import io
import math
import os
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

PhotoSource = str | os.PathLike[str] | bytes | Image.Image | np.ndarray

# Encoders see at most 1024 px, so a copy of about that size serves every pass.
WORKING_SIDE = 1024
# The largest phone sensors give 199.8 million pixels.
MAX_PIXELS = 200_000_000
MAX_FILE_BYTES = 2**31
# Named one by one, since some of Pillow's other readers start outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF", "BMP", "GIF", "JPEG2000", "PPM")
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".tif", ".tiff", ".heic", ".heif", ".hif", ".avif"}
    | {".bmp", ".gif", ".jp2", ".ppm", ".pgm", ".pbm"}
)
# Sensors write these depths into 16-bit files without scaling them.
BIT_DEPTHS = (8, 10, 12, 14, 16)

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_DECODER_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, LookupError, struct.error)

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
if Image.MAX_IMAGE_PIXELS:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


@dataclass(frozen=True, eq=False)
class Photo:
    """A decoded photo. Sizes and coordinates are those that a viewer shows."""

    name: str
    size: tuple[int, int]
    """Width and height at full size."""
    digest: str
    """Identifies the content, for caches."""
    working: Image.Image = field(repr=False)
    """Upright RGB; reduced when the photo is much larger than `WORKING_SIDE`."""
    captured_at: datetime | None = None
    original: bytes | Image.Image | None = field(default=None, repr=False)
    """The file's bytes or the full picture, kept only where `working` is reduced or lacks its transparency."""

    def full(self) -> Image.Image:
        """Upright RGB at full size. A large file is decoded anew on each call."""
        return self.working if self.working.size == self.size else _on_white(self.with_transparency())

    def with_transparency(self) -> Image.Image:
        """As `full`, but RGBA where the photo has transparency."""
        if isinstance(self.original, bytes):
            with open_image(self.original, self.name) as image:
                return _upright(image, self.name, self.original, opaque=False)
        return self.working if self.original is None else self.original


def load_photo(source: "PhotoSource | Photo", *, name: str | None = None) -> Photo:
    """Read a path, encoded bytes, a PIL image or an H x W (x C) array."""
    if isinstance(source, Photo):
        return source
    if isinstance(source, np.ndarray):
        return _from_image(_array_image(source, name or "the array"), name or "the array")
    if isinstance(source, Image.Image):
        return _from_image(source, name or "the image")
    if isinstance(source, bytes | bytearray | memoryview):
        return _from_bytes(bytes(source), name or "the photo")
    if isinstance(source, str | os.PathLike):
        return _from_bytes(read_file(source, name), name or Path(source).name)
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
        if file.stat().st_size > MAX_FILE_BYTES:
            raise CamoSpaceError(f"{name} is over the limit of {MAX_FILE_BYTES // 2**30} GB. Save it smaller.")
        return file.read_bytes()
    except (OSError, RuntimeError) as error:
        raise CamoSpaceError(f"{name} cannot be read: {getattr(error, 'strerror', error)}.") from error


@contextmanager
def open_image(data: bytes, name: str) -> Iterator[Image.Image]:
    """The image with only its header read. A failure to decode it within the block names the file."""
    if not data:
        raise CamoSpaceError(f"{name} is empty (0 bytes). Copy it again.")
    with _decoding(name):
        image = Image.open(io.BytesIO(data), formats=FORMATS)
        _check_size(image.size, name)
        yield image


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
        raise _too_large(name) from error
    except UnidentifiedImageError as error:
        raise CamoSpaceError(
            f"{name} is not a photo, or is damaged; expected JPEG, PNG, HEIC, WebP, TIFF, AVIF, BMP or GIF."
        ) from error
    except _DECODER_ERRORS as error:
        reason = " ".join(str(error).split())
        raise CamoSpaceError(f"{name} is cut off or damaged ({reason}). Copy or export it again.") from error


def _too_large(name: str) -> CamoSpaceError:
    return CamoSpaceError(f"{name} has more pixels than the limit of {MAX_PIXELS // 10**6} megapixels. Reduce it.")


def _check_size(size: tuple[int, ...], name: str) -> None:
    if 0 in size:
        raise CamoSpaceError(f"{name} has no pixels; expected at least 1 x 1.")
    if math.prod(size) > MAX_PIXELS:
        raise _too_large(name)


def _reduction(size: tuple[int, int]) -> int:
    """A power of two, as JPEG decodes them. A panorama keeps its short side, which encoders stretch."""
    room = min(max(size) // WORKING_SIDE, 2 * min(size) // WORKING_SIDE)
    return 1 << max(room.bit_length() - 1, 0)


def _from_bytes(data: bytes, name: str) -> Photo:
    with open_image(data, name) as image:
        stored = image.size
        reduction = _reduction(stored)
        image.draft(None, (stored[0] // reduction, stored[1] // reduction))
        working = _upright(image, name, data, reduction // round(stored[0] / image.width))
        size = turned_size(stored, orientation_of(image))
        digest = hashlib.sha256(data).hexdigest()
        return Photo(
            name,
            size,
            digest,
            working,
            _capture_time(image),
            data if reduction > 1 or image.has_transparency_data else None,
        )


def _from_image(image: Image.Image, name: str) -> Photo:
    _check_size(image.size, name)
    with _decoding(name):
        if getattr(image, "tile", None) and getattr(image, "fp", None) is None:
            raise CamoSpaceError(f"{name} was closed before its pixels were read. Pass its path, or call load() first.")
        full = _upright(image, name, opaque=False)
    digest = hashlib.sha256(repr(full.size).encode())
    digest.update(full.tobytes())
    reduction = _reduction(full.size)
    working = _on_white(full).reduce(reduction) if reduction > 1 else _on_white(full)
    original = None if working is full else full
    return Photo(name, full.size, digest.hexdigest(), working, _capture_time(image), original)


def _upright(
    image: Image.Image, name: str, data: bytes | None = None, reduction: int = 1, *, opaque: bool = True
) -> Image.Image:
    """A plain image of its own, without the metadata, so that no copy is turned twice or tells where it was taken."""
    deep_colour = any(";16" in str(tile.args) for tile in getattr(image, "tile", ())) and image.mode in ("RGB", "RGBA")
    image.load()
    picture = image
    if image.mode.startswith(("I", "F")):
        picture = _array_image(np.asarray(image), name)
    elif data and deep_colour and image.format in ("PNG", "TIFF") and _is_dark(image):
        picture = _deep_colour_image(image, data, name)
    if picture.mode != (mode := "RGBA" if picture.has_transparency_data else "RGB"):
        picture = picture.convert(mode)
    picture = _on_white(picture) if opaque else picture
    picture = turn(picture.reduce(reduction) if reduction > 1 else picture, orientation_of(image))
    picture = picture.copy() if picture is image else picture
    picture.info = {}
    return picture


def _on_white(picture: Image.Image) -> Image.Image:
    if picture.mode == "RGB":
        return picture
    paper = Image.new("RGB", picture.size, "white")
    paper.paste(picture, mask=picture)
    return paper


def _is_dark(image: Image.Image) -> bool:
    """No colour reaches a quarter of its range, as with 14 bits or fewer in a 16-bit file."""
    return not np.reshape(image.histogram(), (-1, 256))[:3, 64:].any()


def _deep_colour_image(image: Image.Image, data: bytes, name: str) -> Image.Image:
    """Pillow keeps only the high byte of 16-bit colour, which leaves 12-bit data nearly black."""
    import cv2

    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        return image
    order = cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA
    pixels = cv2.cvtColor(pixels, order)
    return _array_image(pixels, name)


def _array_image(array: np.ndarray, name: str) -> Image.Image:
    pixels = array[..., None] if array.ndim == 2 else array
    if pixels.ndim == 3 and pixels.shape[2] > 4 and pixels.shape[0] in (1, 3, 4):
        pixels = np.moveaxis(pixels, 0, 2)
    if pixels.ndim != 3 or not 1 <= pixels.shape[2] <= 4 or pixels.dtype.kind not in "buif":
        raise CamoSpaceError(
            f"{name} has shape {array.shape} and type {array.dtype}; expected numbers as H x W, or H x W x 3 or 4."
            " Pass several photos as a list."
        )
    _check_size(pixels.shape[:2], name)
    if pixels.dtype != np.uint8:
        # Alpha has a range of its own: 12-bit colour comes with 16-bit alpha.
        colours = 3 if pixels.shape[2] >= 3 else 1
        parts = [_eight_bit(part, name) for part in np.split(pixels, [colours], axis=2) if part.size]
        pixels = np.concatenate(parts, axis=2)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _eight_bit(values: np.ndarray, name: str) -> np.ndarray:
    low, high = float(values.min()), float(values.max())
    # Resampling overshoots 0..1 a little.
    if values.dtype.kind in "bf" and low >= -0.25 and high <= 1.25:
        white = 1
    elif low >= 0 and high < 2 ** BIT_DEPTHS[-1]:
        white = next(2**depth - 1 for depth in BIT_DEPTHS if high < 2**depth)
    else:
        raise CamoSpaceError(f"{name} holds values from {low:g} to {high:g}; expected 0 to 1, 255 or 65535.")
    # In bands, since floats of a whole large photo would take a gigabyte.
    bands = (np.multiply(band, 255 / white, dtype=np.float32) for band in np.array_split(values, 16))
    return np.concatenate([band.round().clip(0, 255).astype(np.uint8) for band in bands])


def _capture_time(image: Image.Image) -> datetime | None:
    """By the camera's own clock, without a time zone."""
    with suppress(*_DECODER_ERRORS):
        exif = image.getexif()
        tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
        for tag in (ExifTags.Base.DateTimeOriginal, ExifTags.Base.DateTimeDigitized, ExifTags.Base.DateTime):
            with suppress(ValueError):
                return datetime.strptime(str(tags.get(tag))[:19], "%Y:%m:%d %H:%M:%S")
    return None
