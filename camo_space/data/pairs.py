"""Photos with their true masks: the one loader behind building, training and evaluation."""

import dataclasses
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from camo_space.data.classes import CLASS_GROUPS, class_key, cod10k_class
from camo_space.data.listings import LAYOUT_OPTIONS
from camo_space.data.masks import check_shape, decode_mask, looks_inverted
from camo_space.data.options import DataOptions, read_data_options
from camo_space.data.shapes import Drawing
from camo_space.data.sources import Source, list_source
from camo_space.errors import CamoSpaceError
from camo_space.files import list_some
from camo_space.imaging.photos import Photo, load_photo, open_image, orientation_of, read_file, turn, turned_size

if TYPE_CHECKING:
    import datasets

CHECKING_THREADS = 4
REMARKS = {
    "resized": "Masks resized to fit their photos: {}.",
    "turned": "Masks turned a quarter clockwise to fit their photos, as COCUS's authors do: {}.",
    "unsure": "Photos rotated or mirrored by EXIF, where size cannot show whether the mask is too: {}. The masks are"
    " taken as upright; if they were drawn on the stored pixels, pass --mask-orientation stored.",
    "inverted": "Masks that look inverted, with a white border: {}. Check them.",
    "empty": "Empty masks: {}.",
}


@dataclass(frozen=True, eq=False)
class Pair:
    """The photo and the mask are decoded when first asked for."""

    row: dict[str, Any] = field(repr=False)
    options: DataOptions = field(repr=False)

    @property
    def name(self) -> str:
        """The photo's path within its folder, without the suffix."""
        return self.row["name"]

    @property
    def label(self) -> str | None:
        return self.row["label"] or cod10k_class(self.name)

    @cached_property
    def photo(self) -> Photo:
        return load_photo(self._bytes("image"), name=self._file_name("image"))

    @cached_property
    def mask(self) -> np.ndarray:
        """H x W bool, at the upright photo's size."""
        return self.inspect()[0]

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the photo's file and the decoded mask. Names, folders and the mask's format do not change it."""
        return hashlib.sha256(self._bytes("image") + np.packbits(self.mask).tobytes()).hexdigest()

    def inspect(self) -> tuple[np.ndarray, dict[str, str]]:
        """The mask, and which of `REMARKS` apply to it. Of the photo only the header is read."""
        photo_name = self._file_name("image")
        with open_image(self._bytes("image"), photo_name) as photo:
            stored_size, orientation = photo.size, orientation_of(photo)
        size = turned_size(stored_size, orientation)
        stored = self.options.mask_orientation == "stored"
        remarks = {}
        if self.row["drawing"]:
            drawing = Drawing.model_validate_json(self.row["drawing"])
            name, canvas = f"{photo_name} in {drawing.source}", drawing.size or (stored_size if stored else size)
            # Checked before painting, since a file may state any size.
            check_shape(canvas, stored_size if stored else size, 1 if stored else orientation, name, "the photo")
            pixels = drawing.paint(canvas, photo_name)
        elif self.row["mask"]:
            name = self._file_name("mask")
            with open_image(self._bytes("mask"), name) as image:
                # A mask with an EXIF tag of its own says which way up it is.
                orientation = orientation if orientation_of(image) == 1 else 1
                pixels = decode_mask(image, name, self.options.class_list)
            if self.options.foreground == "black":
                pixels = ~pixels
            elif not (self.options.foreground or self.options.classes) and looks_inverted(pixels):
                remarks["inverted"] = name
        else:
            return np.zeros(size[::-1], bool), {"empty": photo_name}

        mask = turn(Image.fromarray(pixels.view(np.uint8)), orientation if stored else 1)
        if not self.row["forgiving"]:
            check_shape(mask.size, size, 1 if stored else orientation, name, photo_name)
        elif mask.size == size[::-1] != size:
            mask, remarks["turned"] = mask.transpose(Image.Transpose.ROTATE_270), name
        if mask.size != size:
            remarks["resized"] = f"{name} ({mask.width} x {mask.height} to {size[0]} x {size[1]})"
            mask = mask.resize(size, Image.Resampling.NEAREST)
        if orientation != 1 and stored_size == size and not self.options.mask_orientation:
            remarks["unsure"] = photo_name
        if not pixels.any():
            remarks["empty"] = name
        return np.asarray(mask) > 0, remarks

    def _bytes(self, column: str) -> bytes:
        return self.row[column]["bytes"] or read_file(self.row[column]["path"] or "", self._file_name(column))

    def _file_name(self, column: str) -> str:
        path = self.row[column]["path"]
        return PurePath(*PurePath(path).parts[-2:]).as_posix() if path else f"the {column} of {self.name}"


@dataclass(frozen=True, eq=False)
class PairSet:
    table: "datasets.Dataset" = field(repr=False)
    options: DataOptions = field(repr=False)
    notes: list[str] = field(default_factory=list)
    """What a user should be told about the data: counts, and whatever was changed or left out."""
    vocabulary: tuple[str, ...] | None = None
    """The names that these pairs are to be told apart among, where the data set settles that."""

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, index: int) -> Pair:
        return Pair(self.table[int(index)], self.options)

    def __iter__(self) -> Iterator[Pair]:
        return map(self.__getitem__, range(len(self)))

    @cached_property
    def names(self) -> list[str]:
        return self.table["name"][:]

    @cached_property
    def labels(self) -> list[str | None]:
        """Each pair's class, from OVCamo's JSON or COD10K's file name, by OVCamo's names."""
        return [label or cod10k_class(name) for label, name in zip(self.table["label"][:], self.names, strict=True)]

    def select(self, indices: Iterable[int]) -> "PairSet":
        return dataclasses.replace(self, table=self.table.select(list(map(int, indices)), keep_in_memory=True))

    def of_classes(self, group: str) -> "PairSet":
        """The pairs of OVCamo's "seen" or "unseen" classes, with those classes as the vocabulary."""
        vocabulary = CLASS_GROUPS[group]
        keys = set(map(class_key, vocabulary))
        kept = [index for index, label in enumerate(self.labels) if label and class_key(label) in keys]
        if not kept:
            raise CamoSpaceError(
                f"None of the {len(self)} pairs is of a {group} class. Classes come from OVCamo's JSON files or"
                " COD10K's file names; for OVCamo's seen classes, pass --split train."
            )
        notes = [*self.notes, f"Kept the {len(kept)} pairs of {group} classes."]
        return dataclasses.replace(self.select(kept), notes=notes, vocabulary=vocabulary)


def load_pairs(
    *sources: Source,
    preferred_split: str = "train",
    token: str | bool | None = None,
    **settings: Any,
) -> PairSet:
    """Read folders, annotation files or Hub datasets, and check every mask before any model runs.

    `settings` are the fields of `DataOptions`. `preferred_split` is used where a source has several and none is named.
    """
    import datasets

    if not sources:
        raise CamoSpaceError("No data came; expected a folder of photos and masks, or a Hub dataset.")
    options = read_data_options(settings)
    listings = [list_source(source, options, preferred_split, token) for source in sources]
    for source, listing in zip(sources, listings, strict=True):
        if not len(listing.table):
            raise CamoSpaceError(" ".join([f"{source} gives no pairs.", *listing.notes]))
    for name in LAYOUT_OPTIONS:
        if getattr(options, name) is not None and not any(name in listing.reads for listing in listings):
            raise CamoSpaceError(f"--{name.replace('_', '-')} does not apply to {sources[0]}. Leave it out.")
    table = datasets.concatenate_datasets([listing.table for listing in listings])
    vocabulary = listings[0].vocabulary if len(listings) == 1 else None
    pairs = PairSet(table, options, [note for listing in listings for note in listing.notes], vocabulary)
    if options.list:
        listed = {line.strip() for line in read_file(options.list).decode("utf-8-sig").splitlines()} - {""}
        if unknown := sorted(listed.difference(pairs.names)):
            raise CamoSpaceError(f"{options.list} names {list_some(unknown)}, which the data does not hold.")
        pairs = pairs.select(index for index, name in enumerate(pairs.names) if name in listed)
    pairs.notes.extend(_check_masks(pairs))
    pairs.notes.insert(0, f"{len(pairs)} pairs from {', '.join(Path(source).name or '.' for source in sources)}.")
    return pairs


def _check_masks(pairs: PairSet) -> list[str]:
    found = defaultdict(list)
    with ThreadPoolExecutor(CHECKING_THREADS) as pool:
        for remarks in pool.map(lambda index: pairs[index].inspect()[1], range(len(pairs))):
            for kind, name in remarks.items():
                found[kind].append(name)
    if pairs.options.class_list and len(found["empty"]) == len(pairs):
        raise CamoSpaceError(f"No mask holds the value {pairs.options.classes}, so all are empty. Check --classes.")
    if len(found["inverted"]) > (len(pairs) - len(found["empty"])) / 2:
        raise CamoSpaceError(
            f"The masks look inverted, with a white border round a dark shape: {list_some(found['inverted'])}. If the"
            " object is black, pass --foreground black; if they are right as they are, --foreground white."
        )
    return [text.format(list_some(found[kind])) for kind, text in REMARKS.items() if found[kind]]
