"""Pascal VOC's segmentation layout, as VOC itself, CVAT and LabelMe's converter write it."""

import re
from pathlib import Path

from camo_space.data.documents import read_lines
from camo_space.data.layouts import Named, match_names, names_within, refuse_unpaired
from camo_space.data.listings import Listing, Picture, Request, Row, choose_classes, choose_parts
from camo_space.data.masks import VOID, Colour, Legend, voc_colour
from camo_space.errors import CamoSpaceError
from camo_space.files import list_some, name_key

INSTANCE_FOLDER = "SegmentationObject"
# Best first.
MASK_FOLDERS = ("SegmentationClass", "SegmentationClassPNG", INSTANCE_FOLDER)
VOC_CLASSES = (
    "background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike person"
    " pottedplant sheep sofa train tvmonitor"
)
_LABEL = re.compile(r"(.+?)(?::(?: ?(\d{1,3}), ?(\d{1,3}), ?(\d{1,3}))?(?::[^:]*){0,2})?")


def read_voc(request: Request) -> Listing | None:
    """None where there is no folder of VOC's masks."""
    within = request.below
    homes = sorted({f.parent for f in within if f.name in MASK_FOLDERS and f.parent.is_relative_to(request.root)})
    if not homes:
        return None
    rows: list[Row] = []
    notes: list[str] = []
    for home in homes:
        mask_folder = next(home / name for name in MASK_FOLDERS if home / name in within)
        beside = [f for f in within if f.parent == home != f and not f.name.startswith("Segmentation")]
        photo_folder = request.options.photos or min(beside, key=lambda f: f.name != "JPEGImages", default=None)
        if not photo_folder:
            raise CamoSpaceError(f"{home} has VOC's masks but no JPEGImages. Give the photos' folder with --photos.")
        photos, masks = (names_within(folder, within.get(folder, [])) for folder in (photo_folder, mask_folder))
        matched = match_names(photos, masks)
        if (listed := _listed(home, photos, masks, request, notes)) is None:
            refuse_unpaired(home, [], sorted({path for _, path in masks}.difference(matched.values())))
        else:
            photos = listed
        if not request.options.unannotated_empty:
            refuse_unpaired(home, [path for name, path in photos if name not in matched], [])
        legend = _legend(mask_folder, request, notes)
        prefix = f"{home.relative_to(request.root).as_posix()}/" if len(homes) > 1 else ""
        for name, path in photos:
            mask = Picture.at(matched[name]) if name in matched else None
            rows.append(Row(prefix + name, Picture.at(path), mask, prefix.rstrip("/"), legend))
    return Listing(rows, notes, reads=("photos",))


def _listed(home: Path, photos: Named, masks: Named, request: Request, notes: list[str]) -> Named | None:
    """The photos that ImageSets lists. The others were never outlined, so they are neither wrong nor empty."""
    files = [path for path in request.with_suffix(".txt") if path.parent == home / "ImageSets/Segmentation"]
    lists = {path.stem: {name_key(line): line for line in read_lines(path)} for path in files}
    # VOC lists its test photos, but keeps their masks.
    masked = {name_key(name) for name, _ in masks}
    lists = {split: names for split, names in lists.items() if not masked.isdisjoint(names)} or lists
    if not lists:
        return None
    if "trainval" in lists:
        lists.setdefault("train", lists["trainval"])
    kept, told = choose_parts(lists, request.options.split, request.preferred, home)
    notes += told
    wanted = {key: name for split in sorted(kept) for key, name in lists[split].items()}
    if missing := sorted(wanted.keys() - {name_key(name) for name, _ in photos}):
        raise CamoSpaceError(
            f"{home / 'ImageSets'} lists {list_some([wanted[key] for key in missing])}, with no photo of that name."
            " Add the photos, or correct the list."
        )
    return [(name, path) for name, path in photos if name_key(name) in wanted]


def _legend(mask_folder: Path, request: Request, notes: list[str]) -> Legend:
    wanted = request.options.class_list
    if mask_folder.name == INSTANCE_FOLDER:
        if wanted:
            raise CamoSpaceError(f"{mask_folder} tells objects apart, not classes. Leave --classes out.")
        return Legend(tuple(map(voc_colour, range(VOID))), frozenset(range(1, VOID)))
    files = [mask_folder.with_name(name) for name in ("labelmap.txt", "class_names.txt")]
    file = next(filter(Path.is_file, files), None)
    labels = _labels(file) if file else dict.fromkeys(VOC_CLASSES.split())
    names = list(labels)
    colours = tuple(colour or voc_colour(index) for index, colour in enumerate(labels.values()))
    if not file and wanted and all(map(str.isdecimal, wanted)):
        return Legend(tuple(map(voc_colour, range(VOID))), frozenset(map(int, wanted)))
    numbered = {str(index): name for index, name in enumerate(names) if str(index) not in labels}
    keys = choose_classes(names[1:], [numbered.get(name, name) for name in wanted], notes if file else [])
    chosen = frozenset(index for index, name in enumerate(names) if name_key(name) in keys)
    taken = {colours[index] for index in chosen}
    if twins := [name for index, name in enumerate(names) if index not in chosen and colours[index] in taken]:
        raise CamoSpaceError(f"In {file}, {twins[0]} has the colour of another class. Export with a colour for each.")
    return Legend(colours, chosen)


def _labels(file: Path) -> dict[str, Colour | None]:
    """Lines of name:red,green,blue:parts:actions, or names alone. The background has index 0, wherever it stands."""
    labels: dict[str, Colour | None] = {"background": None}
    for line in read_lines(file):
        if line.startswith("#") or line == "__ignore__":
            continue
        match = _LABEL.fullmatch(line)
        if not match or re.search(r":\W*\d", match[1]):
            raise CamoSpaceError(f"{file} has the line {line[:60]!r}; expected one like moth:250,50,83::. Correct it.")
        name = "background" if match[1].strip("_ ").lower() == "background" else match[1].strip()
        labels[name] = (int(match[2]), int(match[3]), int(match[4])) if match[2] else None
    return labels
