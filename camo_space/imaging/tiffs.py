"""TIFF, which may hold a thumbnail first, samples that Pillow misreads, or a camera's raw data."""

import io
import itertools
import struct

import numpy as np
from PIL import ExifTags, Image, ImageOps
from tifffile import EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffFile, TiffPage

from camo_space.errors import CamoSpaceError
from camo_space.imaging.levels import array_image, eight_bit
from camo_space.imaging.limits import MAX_FILE_BYTES, check_size, decoding_allowed, open_header

# The photo follows its thumbnails closely, while a stack may have thousands of pages.
PAGES_SEARCHED = 8
_BANDS: dict[int, int] = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
# DNGVersion, TIFF/EP's CFAPattern, and the slices of Canon's CR2.
_RAW_TAGS = (50706, 33422, 50752)
# Sony's, Epson's, Samsung's, Nikon's, Kodak's and Pentax's own.
_RAW_COMPRESSIONS = (32767, 32769, 32770, 32772, 34713, 65000, 65535)


def open_tiff(data: bytes, name: str) -> Image.Image | None:
    """The photo in the file, upright, or None if it is camera raw. A single band keeps its values, as a mask needs."""
    with TiffFile(io.BytesIO(data)) as tiff:
        tops = [page.aspage() for page in itertools.islice(tiff.pages, PAGES_SEARCHED)]
        pages = tops + [page.aspage() for top in tops for page in itertools.islice(top.pages or (), PAGES_SEARCHED)]
        if any(map(_is_raw, pages)):
            return None
        first, page = pages[0], _main_page(pages, name)
        check_size((page.imagewidth, page.imagelength), name)
        # What the photo's own page does not say, the first page says for it.
        tags = {tag.name: tag for source in (first, page) for tag in source.tags}
        if page.bitspersample > 8 or _has_separate_bands(page):
            image = _decoded(page, name)
        elif page is first:
            return open_header(io.BytesIO(data), ("TIFF",))
        else:
            image = _opened_at(page, data)
            if "Orientation" in page.tags:
                del tags["Orientation"]  # Pillow has applied it.
        exif, known = Image.Exif(), {key: tag.value for key, tag in tags.items()}
    known |= known["ExifTag"] if isinstance(known.get("ExifTag"), dict) else {}
    for key, kind in (("Orientation", int), ("DateTime", str), ("DateTimeOriginal", str), ("DateTimeDigitized", str)):
        if isinstance(known.get(key), kind):
            exif[ExifTags.Base[key]] = known[key]
    image.info = {"exif": exif.tobytes(), "icc_profile": known.get("InterColorProfile")}
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _is_raw(page: TiffPage) -> bool:
    mosaic = page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
    return mosaic or page.compression in _RAW_COMPRESSIONS or any(code in page.tags for code in _RAW_TAGS)


def _main_page(pages: list[TiffPage], name: str) -> TiffPage:
    """The first that is no thumbnail. Not every writer marks those, so a page under half the largest is one too."""
    areas = {page.imagewidth * page.imagelength for page in pages}
    for page in pages:
        if not page.is_reduced and 2 * page.imagewidth * page.imagelength >= max(areas):
            return page
    raise CamoSpaceError(f"{name} holds only a thumbnail. If it is camera raw, export it; if cut off, copy it again.")


def _has_separate_bands(page: TiffPage) -> bool:
    """Pillow reads few of these layouts: a plane for each band, or the bands of a multispectral camera."""
    planar = page.planarconfig == PLANARCONFIG.SEPARATE and page.samplesperpixel > 1
    return page.photometric in _BANDS and (planar or page.samplesperpixel > _BANDS[page.photometric] + 1)


def _opened_at(page: TiffPage, data: bytes) -> Image.Image:
    """Pillow cannot seek to a page within a page, so the header is pointed at it."""
    layout, file = page.parent.tiff, io.BytesIO(data)
    file.seek(layout.offsetsize)
    file.write(struct.pack(layout.offsetformat, page.offset))
    with decoding_allowed(image := open_header(file, ("TIFF",))):
        return image.copy()


def _decoded(page: TiffPage, name: str) -> Image.Image:
    if page.photometric not in _BANDS or page.dtype is None or page.dtype.kind not in "buif":
        raise CamoSpaceError(f"{name} is a TIFF of a rare kind. Export it as RGB or grey.")
    if max(page.nbytes, np.prod(page.chunks, dtype=float) * page.dtype.itemsize) > MAX_FILE_BYTES:
        raise CamoSpaceError(f"{name} unpacks to more than the limit of {MAX_FILE_BYTES // 2**30} GB. Save it smaller.")
    samples = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    samples = np.moveaxis(samples, 0, 2).reshape(page.imagelength, page.imagewidth, -1)
    colours, extra = np.split(samples, [_BANDS[page.photometric]], axis=2)
    if page.photometric == PHOTOMETRIC.MINISWHITE and colours.dtype.kind == "u":
        colours = 2**page.bitspersample - 1 - colours
    if page.nodata < 0:
        colours = np.where(colours == page.nodata, np.nan, colours)
    if page.photometric == PHOTOMETRIC.SEPARATED:
        return Image.frombytes("CMYK", colours.shape[1::-1], eight_bit(colours, name).tobytes())
    if extra.size and page.extrasamples[:1] != (EXTRASAMPLE.UNSPECIFIED,):
        image = array_image(np.dstack([colours, extra[..., 0]]), name)
        if page.extrasamples[:1] == (EXTRASAMPLE.ASSOCALPHA,):
            return Image.frombytes(image.mode[:-1] + "a", image.size, image.tobytes()).convert(image.mode)
        return image
    if colours.shape[2] > 1:
        return array_image(colours, name)
    band = colours[..., 0]
    return Image.fromarray(band if band.dtype in (np.uint8, np.uint16, np.int16, np.int32) else band.astype(np.float32))
