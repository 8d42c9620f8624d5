"""A result as a job stores it, and the pictures that are drawn from that."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pycocotools import mask as coco_masks

from camo_space.errors import CamoSpaceError
from camo_space.imaging import drawing
from camo_space.imaging.photos import Photo, open_image, read_file
from camo_space.jobs.records import Kind, ObjectRecord, Record, digest_of
from camo_space.results import Segmentation

THUMBNAIL_SIDE = 320
LONGEST_JPEG_SIDE = 65500
SHOW_THE_PHOTO: frozenset[Kind] = frozenset({"thumbnail", "overlay", "cutout"})


def describe(result: Segmentation) -> tuple[dict[str, Any], bytes]:
    """The fields of a `Record` that come from the result, and its soft map as a PNG at the model's own resolution."""
    soft_map = _png(cv2.convertScaleAbs(result.outline.soft_map, alpha=255))
    objects = [
        ObjectRecord(
            box_xyxy=found.box_xyxy,
            area=found.area,
            confidence=found.confidence,
            label=found.label,
            label_score=max(found.scores.values()) if found.scores else None,
            label_fits=found.label_fits,
            runs=_runs(found.mask),
        )
        for found in result.objects
    ]
    fields = {
        "status": "found" if result.found else "empty",
        "digest": result.photo.digest,
        "size": result.photo.size,
        "captured_at": result.photo.captured_at,
        "confidence": result.confidence,
        "objects": objects,
        "soft_map": digest_of(soft_map),
    }
    return fields, soft_map


def with_masks(record: Record, mask_file: Path) -> Record:
    """The record with its objects' masks taken from a file: one that format 1 left, or that the user has edited."""
    with open_image(read_file(mask_file), str(mask_file)) as image:
        if image.size != record.size:
            raise CamoSpaceError(f"{mask_file} is not of its photo's size, so nothing is drawn from it.")
        mask = np.asarray(image.convert("L")) > 127
    # Someone may have drawn an animal that the model missed.
    objects = record.objects or [ObjectRecord(box_xyxy=(0, 0, 0, 0), area=0, confidence=1, label=None)]
    owners = _split(mask, objects)
    objects = [found.model_copy(update={"runs": _runs(owners == number)}) for number, found in enumerate(objects, 1)]
    return record.model_copy(update={"objects": objects})


def draw(record: Record, kinds: list[Kind], photo: Photo | None, soft_map: bytes) -> Iterator[tuple[Kind, bytes]]:
    """Only the kinds that show the photo need it, and only the probabilities need the soft map."""
    assert record.size
    owners = np.zeros(record.size, np.uint8)
    for number, found in enumerate(record.objects, 1):
        owners += coco_masks.decode({"size": record.size[::-1], "counts": found.runs}).T * np.uint8(number)
    owners = cv2.transpose(owners)
    for kind in kinds:
        if kind == "mask":
            yield kind, _png((owners > 0) * np.uint8(255))
        elif kind == "probability":
            levels = cv2.imdecode(np.frombuffer(soft_map, np.uint8), cv2.IMREAD_GRAYSCALE)
            yield kind, _png(cv2.resize(levels, record.size, interpolation=cv2.INTER_LINEAR_EXACT))
        else:
            assert photo
            yield kind, _on_the_photo(kind, photo, owners, record.objects)


def _on_the_photo(kind: Kind, photo: Photo, owners: np.ndarray, objects: list[ObjectRecord]) -> bytes:
    file = io.BytesIO()
    if kind == "cutout":
        drawing.cutout(photo, owners > 0).save(file, "PNG", compress_level=1)
    else:
        side, quality = (THUMBNAIL_SIDE, 80) if kind == "thumbnail" else (LONGEST_JPEG_SIDE, 90)
        image = drawing.preview(photo, side)
        owners = cv2.resize(owners, image.size, interpolation=cv2.INTER_NEAREST_EXACT)
        captions = [drawing.caption(found.label, bool(found.label_fits)) for found in objects]
        drawing.overlay(image, owners, captions).save(file, "JPEG", quality=quality)
    return file.getvalue()


def _split(mask: np.ndarray, objects: list[ObjectRecord]) -> np.ndarray:
    """Each pixel's object number, from 1, or 0.

    Each piece of the mask, largest first, goes to the smallest box that holds it and has area left for it.
    """
    count, pieces, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    boxes = np.array([found.box_xyxy for found in objects])
    sizes = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
    room = np.array([found.area for found in objects])
    owners = np.zeros(count, np.uint8)
    for piece in 1 + np.argsort(-statistics[1:, cv2.CC_STAT_AREA]):
        left, top, width, height, area = statistics[piece]
        overhang = ((boxes - (left, top, left + width, top + height)) * (1, 1, -1, -1)).clip(0).sum(axis=1)
        owner = np.lexsort((sizes, room < area, overhang))[0]
        owners[piece] = owner + 1
        room[owner] -= area
    return owners[pieces]


def _runs(mask: np.ndarray) -> str:
    # COCO counts down the columns, and OpenCV reorders pixels many times quicker than NumPy.
    return coco_masks.encode(cv2.transpose(mask.view(np.uint8)).T)["counts"].decode()


def _png(levels: np.ndarray) -> bytes:
    # OpenCV's default PNG settings suit flat maps, and cost less than Pillow's search for the best filter.
    return cv2.imencode(".png", levels)[1].tobytes()
