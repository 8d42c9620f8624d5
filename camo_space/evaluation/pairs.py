"""Photos with their true masks: the one loader behind building, training and evaluation."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from camo_space.data_options import DataOptions
from camo_space.errors import CamoSpaceError
from camo_space.evaluation.classes import CLASS_GROUPS, class_key, cod10k_class
from camo_space.evaluation.drawings import Drawing
from camo_space.evaluation.masks import check_shape, decode_mask, looks_inverted
from camo_space.evaluation.sources import Source, list_source
from camo_space.folders import list_some
from camo_space.images import Photo, load_photo, open_image, orientation_of, read_file, turn, turned_size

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

    def inspect(self) -> tuple[np.ndarray, dict[str, str]]:
        """The mask, and which of `REMARKS` apply to it. Of the photo only the header is decoded."""
        photo_name = self._file_name("image")
        with open_image(self._bytes("image"), photo_name) as photo:
            orientation = orientation_of(photo)
            size = turned_size(photo.size, orientation)
        # A mask drawn on the stored pixels is fitted to them, and then turned as the photo is.
        stored = self.options.mask_orientation == "stored"
        target, pending = (turned_size(size, orientation), 1) if stored else (size, orientation)
        remarks = {}
        if self.row["drawing"]:
            drawing = Drawing.model_validate_json(self.row["drawing"])
            name = f"{photo_name} in {drawing.source}"
            check_shape(drawing.size or target, target, pending, name, "the photo")
            mask = Image.fromarray(drawing.paint(drawing.size or target, photo_name))
        elif self.row["mask"]:
            name = self._file_name("mask")
            with open_image(self._bytes("mask"), name) as image:
                if orientation_of(image) == orientation:
                    pending = 1
                pixels = decode_mask(image, name, self.options.class_list)
            mask = Image.fromarray(~pixels if self.options.foreground == "black" else pixels)
            if not self.row["forgiving"]:
                check_shape(mask.size, target, pending, name, photo_name)
            elif mask.size == target[::-1] != target:
                mask, remarks["turned"] = turn(mask, 6), name
            if not (self.options.foreground or self.options.classes) and looks_inverted(pixels):
                remarks["inverted"] = name
        else:
            name, mask, pending = photo_name, Image.new("1", target), 1
        if mask.size != target:
            remarks["resized"] = f"{name} ({mask.width} x {mask.height} to {target[0]} x {target[1]})"
            mask = mask.resize(target, Image.Resampling.NEAREST)
        if pending != 1 and turned_size(size, pending) == size and not self.options.mask_orientation:
            remarks["unsure"] = photo_name
        if not mask.getbbox():
            remarks["empty"] = name
        return np.asarray((turn(mask, orientation) if stored else mask).convert("L")) > 0, remarks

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
                " COD10K's file names; OVCamo's seen classes are its train split."
            )
        notes = [*self.notes, f"Kept the {len(kept)} pairs of {group} classes."]
        return dataclasses.replace(self.select(kept), notes=notes, vocabulary=vocabulary)


def load_pairs(
    *sources: Source,
    classes: str | Iterable[str] | None = None,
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
    joined = classes if classes is None or isinstance(classes, str) else ",".join(map(str, classes))
    options = DataOptions(classes=joined, **settings)
    listings = [list_source(source, options, preferred_split, token) for source in sources]
    for source, listing in zip(sources, listings, strict=True):
        if not len(listing.table):
            raise CamoSpaceError(" ".join([f"{source} gives no pairs.", *listing.notes]))
    table = datasets.concatenate_datasets([listing.table for listing in listings])
    vocabulary = listings[0].vocabulary if len(listings) == 1 else None
    pairs = PairSet(table, options, [note for listing in listings for note in listing.notes], vocabulary)
    pairs.notes.extend(_check_masks(pairs))
    pairs.notes.insert(0, f"{len(pairs)} pairs from {', '.join(Path(source).name or '.' for source in sources)}.")
    return pairs


def _check_masks(pairs: PairSet) -> list[str]:
    found = defaultdict(list)
    with ThreadPoolExecutor(CHECKING_THREADS) as pool:
        for remarks in pool.map(lambda index: pairs[index].inspect()[1], range(len(pairs))):
            for kind, name in remarks.items():
                found[kind].append(name)
    if len(found["inverted"]) > (len(pairs) - len(found["empty"])) / 2:
        raise CamoSpaceError(
            f"The masks look inverted, with a white border round a dark shape: {list_some(found['inverted'])}. If the"
            " object is black, pass --foreground black; if they are right as they are, --foreground white."
        )
    return [text.format(list_some(found[kind])) for kind, text in REMARKS.items() if found[kind]]
