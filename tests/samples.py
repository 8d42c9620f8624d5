"""Tiny photos and masks for the tests of the loaders."""

import json
import zlib

import numpy as np
from PIL import Image

MASK = np.zeros((40, 60), bool)
MASK[8:24, 16:40] = True
PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8))


def photo_of(name):
    """Another photo for each name, since pairs with the same content count once."""
    return Image.fromarray(np.random.default_rng(zlib.crc32(name.encode())).integers(0, 256, (40, 60, 3), np.uint8))


def rotated(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return exif


def palette_mask(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(colours)
    return image


def mask_image(mask=MASK):
    return Image.fromarray(mask).convert("L")


def put(path, content, **settings):
    """Write an image, an array, a text or a JSON value, making the folders."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, "utf-8")
    elif isinstance(content, dict | list):
        path.write_text(json.dumps(content))
    else:
        (Image.fromarray(content) if isinstance(content, np.ndarray) else content).save(path, **settings)
    return path


def put_pairs(root, *names, photos="images/{}.jpg", masks="masks/{}.png", mask=None):
    for name in names:
        put(root / photos.format(name), photo_of(name))
        put(root / masks.format(name), mask_image() if mask is None else mask)
    return root


def put_ovcamo(root):
    classes = {"owl": "train", "reccoon": "test", "stick insect": "test"}
    put(root / "jsonfile/class_info.json", [{"name": name, "split": split} for name, split in classes.items()])
    samples = []
    for number, (name, split) in enumerate(classes.items()):
        put_pairs(root / split, f"id{number}", photos="image/{}.jpg", masks="mask/{}.png")
        put(root / split / f"depth/id{number}.png", PHOTO)
        samples.append({"unique_id": f"id{number}", "base_class": name, "image": "old/x.jpg", "mask": "old/x.png"})
    put(root / "jsonfile/sample_info.json", samples)
    return root
