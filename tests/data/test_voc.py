import numpy as np
import pytest

from camo_space import CamoSpaceError
from camo_space.data.masks import voc_colour
from camo_space.evaluation import evaluate_predictions, load_pairs
from tests.samples import MASK, PHOTO, palette_mask, put, put_pairs

LABELMAP = "# label:color_rgb:parts:actions\ndead: leaf:61,245,61::\nmoth:250,50,83::\nbackground:0,128,0::\n"
COLOURS = np.uint8([(0, 128, 0), (61, 245, 61), (250, 50, 83)])
VOC_PALETTE = np.ravel([voc_colour(index) for index in range(256)]).tolist()


def indices(moth=2, leaf=1, void=0):
    values = MASK * np.uint8(moth)
    values[30:, :10], values[7, 16:40] = leaf, void
    return values


def put_voc(root, mask, *names, folder="SegmentationClass"):
    return put_pairs(root, *names or "a", photos="JPEGImages/{}.jpg", masks=folder + "/{}.png", mask=mask)


def areas(root, *choices):
    return [load_pairs(root, classes=classes)[0].mask.sum() for classes in choices]


def test_vocs_colours():
    assert [voc_colour(i) for i in (1, 3, 15, 255)] == [(128, 0, 0), (128, 128, 0), (192, 128, 128), (224, 224, 192)]


@pytest.mark.parametrize(
    "mask",
    [
        COLOURS[indices()],
        palette_mask(indices(), COLOURS.ravel().tolist()),
        palette_mask(2 - indices(), COLOURS[::-1].ravel().tolist()),
        indices(void=255),
    ],
    ids=["rgb", "palette", "palette in another order", "indices"],
)
def test_as_cvat_exports_it(tmp_path, mask):
    put(put_voc(tmp_path, mask) / "labelmap.txt", LABELMAP)
    put_voc(tmp_path, ~MASK, folder="SegmentationObject")
    put(tmp_path / "JPEGImages/unlisted.jpg", PHOTO)
    put(tmp_path / "ImageSets/Segmentation/default.txt", "a\r\n")
    assert areas(tmp_path, "Moth", "2", "dead: leaf", None) == [384, 384, 100, 484]
    pairs = load_pairs(tmp_path, classes="moth", unannotated_empty=True)
    assert pairs.names == ["a"] and np.array_equal(pairs[0].mask, MASK)
    assert evaluate_predictions(tmp_path / "SegmentationClass", pairs)["binary mask"]["IoU"] == 1


def test_as_voc_ships_it(tmp_path):
    home = put_voc(tmp_path / "VOCdevkit/VOC2012", palette_mask(indices(3, 15, 255), VOC_PALETTE), "a", "b", "c")
    put(home / "JPEGImages/t.jpg", PHOTO)
    for split, names in {"train": "a\nb", "val": "c", "trainval": "a\nb\nc", "test": "t"}.items():
        put(home / f"ImageSets/Segmentation/{split}.txt", names)
    put(home / "ImageSets/Main/bird_train.txt", "a  1\nt -1")
    assert areas(tmp_path, "bird", "3", "person", None) == [384, 384, 100, 484]
    choices = [{}, {"preferred_split": "test"}, {"split": "trainval"}, {"split": "all"}]
    assert ["".join(load_pairs(tmp_path, **choice).names) for choice in choices] == ["ab", "c", "abc", "abc"]


def test_as_labelme_converts_it(tmp_path):
    put_voc(tmp_path, palette_mask(indices(), VOC_PALETTE))
    put(tmp_path / "SegmentationClassVisualization/a.jpg", PHOTO)
    put(tmp_path / "class_names.txt", "_background_\nleaf\nmoth")
    assert areas(tmp_path, "moth", None) == [384, 484]


def test_objects_alone_have_no_classes(tmp_path):
    put_voc(tmp_path, palette_mask(indices(30, 1, 255), VOC_PALETTE), folder="SegmentationObject")
    assert areas(tmp_path, None) == [484]
    with pytest.raises(CamoSpaceError, match="tells objects apart, not classes"):
        areas(tmp_path, "bird")


@pytest.mark.parametrize("mask", [MASK, MASK * np.uint8(255), MASK.astype(np.uint8)])
def test_plain_masks_in_vocs_folders_are_not_void(tmp_path, mask):
    assert areas(put_voc(tmp_path, mask), None) == [384]


def test_masks_exported_without_their_photos(tmp_path):
    put_pairs(tmp_path, "a", photos="card/{}.jpg", masks="export/SegmentationClass/{}.png")
    with pytest.raises(CamoSpaceError, match="no JPEGImages"):
        load_pairs(tmp_path / "export")
    assert load_pairs(tmp_path / "export", photos=tmp_path / "card").names == ["a"]


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("ImageSets/Segmentation/default.txt", "a\nb", r"no mask for JPEGImages/b\.jpg"),
        ("ImageSets/Segmentation/default.txt", "a\nc", "lists c, with no photo"),
        ("labelmap.txt", LABELMAP.replace("moth", "beetle"), "No outline has the class moth"),
        ("labelmap.txt", LABELMAP.replace("250,", "25,"), r"a\.png has colours that no class has"),
        ("labelmap.txt", LABELMAP.replace(",", ";"), "has the line 'dead: leaf:61;245;61::'"),
        ("labelmap.txt", LABELMAP + "bark:250,50,83::", "bark has the colour of another class"),
    ],
)
def test_mistakes_are_named(tmp_path, file, text, message):
    put(put_voc(tmp_path, COLOURS[indices()]) / "labelmap.txt", LABELMAP)
    put(tmp_path / "JPEGImages/b.jpg", PHOTO)
    put(tmp_path / "ImageSets/Segmentation/default.txt", "a")
    put(tmp_path / file, text)
    with pytest.raises(CamoSpaceError, match=message):
        areas(tmp_path, "moth")
