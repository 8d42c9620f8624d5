"""One result as the files and the record that a job keeps."""

import io
from collections.abc import Collection
from typing import Any

import cv2
import numpy as np
from PIL import Image
from pycocotools import mask as coco_masks

from camo_space.jobs.records import ObjectRecord
from camo_space.results import FoundObject, Segmentation

THUMBNAIL_SIDE = 320
LONGEST_JPEG_SIDE = 65500


def encode_picture(result: Segmentation, kind: str) -> bytes:
    if kind in ("mask", "probability"):
        levels = result.mask * np.uint8(255) if kind == "mask" else cv2.convertScaleAbs(result.probability, alpha=255)
        # OpenCV's default PNG settings suit flat maps, and cost less than Pillow's search for the best filter.
        return cv2.imencode(".png", levels)[1].tobytes()
    file = io.BytesIO()
    if kind == "cutout":
        # Pixels hidden under the transparency would make each file as large as the photo.
        cutout = Image.new("RGBA", result.photo.size)
        if result.found:
            cutout.paste(result.cutout(), mask=Image.fromarray(result.mask))
        cutout.save(file, "PNG", compress_level=1)
    else:
        side, quality = (THUMBNAIL_SIDE, 80) if kind == "thumbnail" else (LONGEST_JPEG_SIDE, 90)
        result.overlay(side).save(file, "JPEG", quality=quality)
    return file.getvalue()


def describe(result: Segmentation, extras: Collection[str]) -> dict[str, Any]:
    """The fields of a `Record` that come from the result."""
    return {
        "status": "found" if result.found else "empty",
        "digest": result.photo.digest,
        "size": result.photo.size,
        "captured_at": result.photo.captured_at,
        "confidence": result.confidence,
        "label": result.label,
        "label_score": max(result.scores.values()) if result.scores else None,
        "label_fits": result.label_fits,
        "objects": [_object_record(found, "coco" in extras) for found in result.objects],
    }


def _object_record(found: FoundObject, with_runs: bool) -> ObjectRecord:
    runs = coco_masks.encode(np.asfortranarray(found.mask.view(np.uint8)))["counts"].decode() if with_runs else None
    return ObjectRecord(
        box_xyxy=found.box_xyxy, area=found.area, confidence=found.confidence, label=found.label, runs=runs
    )
