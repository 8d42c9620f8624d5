import numpy as np
import pytest

from camo_space import CamoSpaceError
from camo_space.evaluation import load_pairs
from tests.samples import MASK, PHOTO, photo_of, put, rotated

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

MOTH = "0 0.266667 0.2 0.666667 0.2 0.666667 0.6 0.266667 0.6\n"
LEAF = "1 0 0.75 0.166667 0.75 0.166667 1 0 1\n"


def put_yolo(root, config, labels, photos="images/{}.jpg", texts="labels/{}.txt"):
    for name, text in labels.items():
        put(root / photos.format(*name.split(":")), photo_of(name))
        if text is not None:
            put(root / texts.format(*name.split(":")), text)
    if config:
        put(root / "data.yaml", config)
    return root


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("data.yaml", "names: [moth, no]"),
        ("moths.yml", "nc: 2\ntrain: images\nnames:\n  1: no  # a comment\n  0: moth"),
        ("classes.txt", "moth\r\nno\r\n"),
    ],
)
def test_class_names(tmp_path, file, text):
    put(put_yolo(tmp_path, None, {"a": MOTH + "\n" + LEAF}) / file, text)
    assert np.array_equal(load_pairs(tmp_path, classes="moth")[0].mask, MASK)
    assert [load_pairs(tmp_path, classes=classes)[0].mask.sum() for classes in ("no", None)] == [100, 484]


def test_classes_without_names_go_by_number(tmp_path):
    assert load_pairs(put_yolo(tmp_path, None, {"a": MOTH + LEAF}), classes=[1])[0].mask.sum() == 100


@pytest.mark.parametrize(
    ("splits", "folder"),
    [
        ("path: ../datasets/moths\ntrain: images/train\nval: images/valid\ntest:", "KIND/{0}"),
        ("train: ../train/images\nval: ../valid/images\ntest: ../test/images", "{0}/KIND"),
        ("train: [C:\\moths\\train\\images]\nval: /content/moths/valid/images/", "{0}/KIND"),
        ("path: .\ntrain: first.txt\nval: second.txt", "KIND"),
        ("", "{0}/KIND"),
    ],
    ids=["ultralytics", "roboflow", "another machine", "lists", "folders alone"],
)
def test_splits(tmp_path, splits, folder):
    layout = [
        f"{folder.replace('KIND', kind)}/{{1}}.{suffix}" for kind, suffix in (("images", "jpg"), ("labels", "txt"))
    ]
    put_yolo(tmp_path, f"{splits}\nnames: [moth]", dict.fromkeys(["train:a", "train:b", "valid:c"], MOTH), *layout)
    put(tmp_path / "first.txt", "./images/a.jpg\ndata/images/b.jpg\n")
    put(tmp_path / "second.txt", "images/c.jpg")
    for source in (tmp_path, tmp_path / "data.yaml"):
        choices = [{}, {"preferred_split": "test"}, {"split": "valid"}, {"split": "all"}]
        assert ["".join(load_pairs(source, **choice).names) for choice in choices] == ["ab", "c", "c", "abc"]


def test_what_the_yaml_and_the_folders_disagree_on_is_said(tmp_path):
    config = "train: ../train/images\nval: ../valid/images\nnames: [moth]"
    put_yolo(tmp_path, config, {"train:a": MOTH}, "{0}/images/{1}.jpg", "{0}/labels/{1}.txt")
    assert "names a split that is not there: val." in load_pairs(tmp_path).notes[1]
    put_yolo(tmp_path, config, {"later:b": MOTH}, "{0}/images/{1}.jpg", "{0}/labels/{1}.txt")
    assert "in no split of data.yaml: b.jpg" in load_pairs(tmp_path).notes[2]


def test_one_folder_may_be_both_splits(tmp_path):
    put_yolo(tmp_path, "train: images\nval: images\nnames: [moth]", {"a": MOTH})
    assert load_pairs(tmp_path, split="all").names == ["a"]


def test_an_empty_label_file_means_nothing_there_and_a_missing_one_is_said(tmp_path):
    pairs = load_pairs(put_yolo(tmp_path, "names: [moth]", {"a": MOTH, "b": "", "c": None}))
    assert [pair.mask.sum() for pair in pairs] == [384, 0] and "no annotation: c.jpg" in pairs.notes[1]
    assert load_pairs(tmp_path, unannotated_empty=True).names == ["a", "b", "c"]


def test_labels_exported_without_their_photos(tmp_path):
    put_yolo(tmp_path, None, {"a": MOTH}, "card/{}.jpg", "export/labels/train/{}.txt")
    put(tmp_path / "export/data.yaml", "train: train.txt\nnames: {0: moth}")
    put(tmp_path / "export/train.txt", "data/images/train/a.jpg")
    for source in ("export", "export/data.yaml"):
        assert np.array_equal(load_pairs(tmp_path / source, photos=tmp_path / "card")[0].mask, MASK)


def test_points_are_shares_of_the_upright_photo(tmp_path):
    put(put_yolo(tmp_path, None, {"a": "0 0 0 .5 0 .5 .25 0 .25"}) / "images/a.jpg", PHOTO, exif=rotated(6))
    mask = load_pairs(tmp_path)[0].mask
    assert mask.shape == (60, 40) and mask.sum() == mask[:15, :20].sum() == 300


@pytest.mark.parametrize(
    ("config", "label", "message"),
    [
        ("names: [moth]", "0 0.5 0.5 0.2 0.2", r"a\.txt marks a\.jpg with a box but no outline"),
        ("names: [moth]", MOTH + "0 0.5 0.5 0.2 0.2 0.93", "with a box but no outline"),
        ("names: [moth]", MOTH.replace(".", ","), r"a\.txt has the line '0 0,266667"),
        ("names: [moth]", MOTH.strip() + " 0.9", "has the line"),
        ("names: [moth]", "0 16 8 40 8 40 24", "far outside"),
        ("names: [moth]", "0 nan 0 1 0 1 1", "far outside"),
        ("names: [moth]", LEAF, "uses class 1, which has no name"),
        ("names: [moth]\nkpt_shape: [2, 2]", MOTH, "describes poses"),
        ("names: [moth", MOTH, "not valid YAML"),
        ("names: {first: moth}", MOTH, "not valid YOLO YAML"),
    ],
)
def test_bad_labels_are_named(tmp_path, config, label, message):
    with pytest.raises(CamoSpaceError, match=message):
        load_pairs(put_yolo(tmp_path, config, {"a": label}))
