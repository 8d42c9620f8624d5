"""Photos paired with mask files by name, in the folder layouts that data sets and people use."""

import os
import re
from collections import defaultdict
from pathlib import Path

from camo_space.data.classes import is_noncam, noncam_note
from camo_space.data.listings import Listing, Picture, Request, Row, choose_parts, split_of, words_of
from camo_space.errors import CamoSpaceError
from camo_space.files import list_some, name_key, printable

PHOTO_WORDS = {"image", "images", "img", "imgs", "im", "photo", "photos", "pictures", "rgb", "frames", "originals"}
# Best first: a set that has both masks/ and labels/ keeps its masks in the former.
MASK_WORDS = ["mask", "masks", "gt", "gts", "groundtruth", "truth", "segmentation", "segmentations"]
MASK_WORDS += ["label", "labels", "annotation", "annotations"]
OTHER_WORDS = {"edge", "edges", "instance", "instances", "depth", "scribble", "fixation", "ranking"}
# COCO's downloads keep such label maps under annotations/, beside the JSON that holds the outlines.
_COCO_MAPS = re.compile(r"(panoptic|stuff)_(train|val)\d{4}")
_MASK_MARK = re.compile(r"[-_. ](mask|gt|seg|segmentation|label)$|(?<![^/])(mask|gt)[-_ ]")

Named = list[tuple[str, Path]]
"""Files with their names: the path within their folder, without the suffix."""


def read_mask_folders(request: Request) -> Listing | None:
    """None where no photo has anything like a mask."""
    root, options = request.root, request.options
    pictures = [path for path in request.pictures if not _COCO_MAPS.match(path.parent.name)]
    groups = _folder_groups(root, pictures) or _side_by_side(root, pictures)
    if not groups:
        return None

    def part(path: Path) -> str:
        return path.parent.relative_to(root).as_posix()

    folders = {part(path) for photos, _ in groups.values() for _, path in photos}
    kept, notes = choose_parts(folders, options.split, request.preferred, root)
    placed = {path for sides in groups.values() for side in sides for _, path in side}
    strays = {part(path) for path in pictures if path not in placed}
    if strays := {folder for folder in strays if not OTHER_WORDS.intersection(words_of(folder))}:
        notes.append(f"Passed over the pictures in {list_some([f'{folder}/' for folder in sorted(strays)])}.")
    splits = {None, *map(split_of, kept)}
    groups = {group: sides for group, sides in groups.items() if any(part(path) in kept for _, path in sides[0])}
    rows: list[Row] = []
    lone_photos, lone_masks, noncam = [], [], 0
    for group, (photos, masks) in groups.items():
        prefix = f"{group.relative_to(root).as_posix()}/" if len(groups) > 1 and group != root else ""
        matched = match_names(photos, masks)
        for name, path in photos:
            if part(path) not in kept:
                continue
            if is_noncam(name):
                noncam += 1
                continue
            mask = Picture.at(matched[name]) if name in matched else None
            rows.append(Row(prefix + name, Picture.at(path), mask, prefix.rstrip("/")))
            if name not in matched:
                lone_photos.append(path)
        used = set(matched.values())
        lone_masks += [p for name, p in masks if p not in used and not is_noncam(name) and split_of(part(p)) in splits]
    refuse_unpaired(root, [] if options.unannotated_empty else lone_photos, lone_masks)
    if len(groups) > 1:
        notes.append(
            f"Joined {list_some([group.relative_to(root).as_posix() for group in groups])}. --split picks one."
        )
    if noncam:
        notes.append(noncam_note(len(rows), noncam))
    if lone_photos:
        notes.append(f"Taken as empty, having no mask: {list_some([path.name for path in lone_photos])}.")
    return Listing(rows, notes)


def names_within(folder: Path, files: list[Path]) -> Named:
    return [(printable(path.relative_to(folder).with_suffix("").as_posix()), path) for path in files]


def match_names(photos: Named, others: Named) -> dict[str, Path]:
    """Each photo's file among `others`: by the whole name, then without a mark such as _mask, then by stem."""
    matched: dict[str, Path] = {}
    for exact, key in ((True, name_key), (False, _unmarked), (False, lambda name: _unmarked(name).rpartition("/")[2])):
        used = set(matched.values())
        waiting, offered = defaultdict(list), defaultdict(list)
        for name, path in photos:
            if name not in matched:
                waiting[key(name)].append((name, path))
        for name, path in others:
            if path not in used:
                offered[key(name)].append((name, path))
        for shared, wanting in waiting.items():
            rivals = next((side for side in (wanting, offered[shared]) if len(side) > 1), None)
            if rivals and exact:
                raise CamoSpaceError(
                    f"{' and '.join(str(path) for _, path in rivals)} have one name, so they cannot be paired."
                    " Rename or remove one."
                )
            if offered[shared] and not rivals:
                matched[wanting[0][0]] = offered[shared][0][1]
    return matched


def _unmarked(name: str) -> str:
    """Some tools call a.jpg's mask a.jpg.png."""
    return re.sub(r"\.(jpe?g|png|tiff?|heic|webp)$", "", _MASK_MARK.sub("", name_key(name)))


def _mask_rank(folder_name: str) -> int | None:
    words = words_of(folder_name)
    ranks = [rank for rank, word in enumerate(MASK_WORDS) if word in words]
    return ranks[0] if ranks and not OTHER_WORDS.intersection(words) else None


def _folder_groups(root: Path, pictures: list[Path]) -> dict[Path, tuple[Named, Named]]:
    """Each folder that holds a folder of masks beside its photos, with both."""
    below: dict[str, list[Path]] = defaultdict(list)
    for path in pictures:
        below[path.relative_to(root).parts[0] if path.parent != root else ""].append(path)
    ranked = sorted((rank, name) for name in below if (rank := _mask_rank(name)) is not None)
    others = [name for name in below if _mask_rank(name) is None and not OTHER_WORDS.intersection(words_of(name))]
    photo_folders = [name for name in others if PHOTO_WORDS.intersection(words_of(name))]
    photo_folders = photo_folders or (others if len(others) == 1 else [])
    groups = {}
    for name in photo_folders if ranked else []:
        # DUTS-TR-Image goes with DUTS-TR-Mask, and train_images with train_masks.
        mask_folder = next((other for _, other in ranked if split_of(other) == split_of(name)), ranked[0][1])
        sides = (names_within(root / name, below[name]), names_within(root / mask_folder, below[mask_folder]))
        groups[root / name if len(photo_folders) > 1 else root] = sides
    if not groups:
        for name in below.keys() - {""}:
            groups |= _folder_groups(root / name, below[name])
    return dict(sorted(groups.items()))


def _side_by_side(root: Path, pictures: list[Path]) -> dict[Path, tuple[Named, Named]]:
    """a.jpg beside a_mask.png, or else beside a.png."""
    named = names_within(root, pictures)
    masks = {path for name, path in named if _MASK_MARK.search(name_key(name))}
    if not masks:
        stems = {name_key(name) for name, path in named if path.suffix.lower() != ".png"}
        pngs = {path: name_key(name) for name, path in named if path.suffix.lower() == ".png"}
        masks = set(pngs) if stems.intersection(pngs.values()) else set()
    photos = [(name, path) for name, path in named if path not in masks]
    return {root: (photos, [(name, path) for name, path in named if path in masks])} if masks and photos else {}


def refuse_unpaired(root: Path, photos: list[Path], masks: list[Path]) -> None:
    problems = [
        f"{problem} {list_some([os.path.relpath(path, root) for path in paths])}"
        for problem, paths in (("no mask for", photos), ("no photo for", masks))
        if paths
    ]
    if problems:
        advice = " If those photos hold nothing, pass --unannotated-empty." if photos else ""
        raise CamoSpaceError(
            f"In {root} there is {', and '.join(problems)}. A photo and its mask share a name: add the missing"
            f" files or remove the lone ones.{advice}"
        )
