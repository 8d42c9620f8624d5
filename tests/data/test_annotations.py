import base64
import io
import json
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pycocotools import mask as coco_masks

from camo_space import CamoSpaceError
from camo_space.data import path_index
from camo_space.data.shapes import Drawing, Rle, Shape
from camo_space.evaluation import load_pairs
from tests.samples import MASK, PHOTO, mask_image, palette_mask, photo_of, put, rotated

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

CORNERS = [[16, 8], [40, 8], [40, 24], [16, 24]]
POLYGON = [np.ravel(CORNERS).tolist()]
LEAF = [[0, 30, 10, 30, 10, 40, 0, 40]]


def compressed(mask):
    return {"size": list(mask.shape), "counts": coco_masks.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()}


def uncompressed(mask):
    changes = np.flatnonzero(np.diff(mask.ravel("F"), prepend=False))
    return {"size": list(mask.shape), "counts": np.diff([0, *changes, mask.size]).tolist()}


def coco(*annotations, files=("a.jpg",), size=(60, 40)):
    """Each annotation is an image's number, a class and a segmentation."""
    return {
        "images": [{"id": i, "file_name": file, "width": size[0], "height": size[1]} for i, file in enumerate(files)],
        "annotations": [
            {"id": i, "image_id": image, "category_id": ["moth", "Dead leaf"].index(name), "segmentation": shape}
            for i, (image, name, shape) in enumerate(annotations)
        ],
        "categories": [{"id": 0, "name": "moth"}, {"id": 1, "name": "Dead leaf"}],
    }


def labelme(*shapes, **fields):
    shapes = [{"label": "moth", "shape_type": "polygon", "points": CORNERS, **shape} for shape in shapes]
    return {"shapes": shapes, "imagePath": "a.jpg", "imageData": None, "imageWidth": 60, "imageHeight": 40, **fields}


def png_text(image):
    file = io.BytesIO()
    image.save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


@pytest.fixture
def folder(tmp_path):
    return put(tmp_path / "set/a.jpg", PHOTO).parent


@pytest.mark.parametrize(
    "shape", [POLYGON, POLYGON[0], [*POLYGON, [1, 2, 30, 30]], compressed(MASK), uncompressed(MASK)]
)
def test_coco_segmentations(folder, shape):
    put(folder / "coco.json", coco((0, "moth", shape)))
    assert np.array_equal(load_pairs(folder)[0].mask, MASK)


@given(arrays(bool, st.tuples(st.integers(1, 12), st.integers(1, 12))), st.sampled_from([compressed, uncompressed]))
def test_run_lengths_come_back_as_they_went(mask, encode):
    drawing = Drawing(Path("x"), [Shape("rle", "moth", rle=Rle(mask.shape, encode(mask)["counts"]))])
    assert np.array_equal(drawing.paint(mask.shape[::-1], "a.jpg"), mask)


@pytest.mark.parametrize(
    ("document", "photo", "written"),
    [
        ("annotations/instances_default.json", "images/default/a.jpg", "a.jpg"),
        ("train/_annotations.coco.json", "train/a.jpg", "a.jpg"),
        ("result.json", "images/A.JPG", "C:\\Users\\me\\images\\a.jpg"),
        ("result.json", "site 2/a.jpg", "site 2/a.jpg"),
    ],
)
def test_where_tools_put_their_files(tmp_path, document, photo, written):
    put(tmp_path / document, coco((0, "moth", POLYGON), files=[written]))
    put(tmp_path / photo, PHOTO)
    put(tmp_path / "old/copies/a.jpg", PHOTO.resize((9, 9)))
    put(tmp_path / "notes.json", [1, 2])
    for source in (tmp_path, tmp_path / document):
        assert [pair.photo.size for pair in load_pairs(source)] == [PHOTO.size]


def test_a_coco_file_for_each_split(tmp_path):
    for split, shape in (("train2017", POLYGON), ("val2017", LEAF)):
        put(tmp_path / f"annotations/instances_{split}.json", coco((0, "moth", shape)))
        put(tmp_path / split / "a.jpg", PHOTO)
    assert [pair.photo.name for pair in load_pairs(tmp_path)] == ["train2017/a.jpg"]
    assert [pair.mask.sum() for pair in load_pairs(tmp_path, preferred_split="test")] == [100]


def test_classes_choose_the_foreground(folder):
    put(folder / "b.jpg", PHOTO)
    annotations = [(0, "moth", POLYGON), (0, "Dead leaf", LEAF), (1, "Dead leaf", LEAF)]
    put(folder / "coco.json", coco(*annotations, files=["a.jpg", "b.jpg"]))
    areas = {
        names: [pair.mask.sum() for pair in load_pairs(folder, classes=names)]
        for names in (None, "MOTH", "dead leaf; moth,")
    }
    assert areas == {None: [484, 100], "MOTH": [384, 0], "dead leaf; moth,": [484, 100]}
    assert "Every class counts as foreground: Dead leaf, moth" in load_pairs(folder).notes[1]
    with pytest.raises(CamoSpaceError, match=r"class mouth\. Choose --classes from: Dead leaf, moth"):
        load_pairs(folder, classes=["mouth"])


@pytest.mark.parametrize("tool", ["coco", "labelme"])
def test_a_photo_without_annotation_is_empty_only_if_the_user_says_so(folder, tool):
    for name in ("b.jpg", "c.jpg"):
        put(folder / name, PHOTO)
    if tool == "coco":
        put(folder / "coco.json", coco((0, "moth", POLYGON), files=["a.jpg", "b.jpg"]))
    else:
        put(folder / "a.json", labelme({}))
        put(folder / "b.json", labelme(imagePath="b.jpg"))
    pairs = load_pairs(folder)
    assert pairs.names == ["a"] and "Left out, having no annotation: b.jpg, c.jpg" in pairs.notes[1]
    assert [pair.mask.sum() for pair in load_pairs(folder, unannotated_empty=True)] == [384, 0, 0]


@pytest.mark.parametrize(
    ("shapes", "area"),
    [
        ([{}], 384),
        ([{"shape_type": None}], 384),
        ([{"shape_type": "rectangle", "points": [[40, 24], [16, 8]]}], 384),
        ([{"shape_type": "mask", "points": CORNERS[::2], "mask": png_text(mask_image(MASK[8:24, 16:40]))}], 384),
        ([{"shape_type": "circle", "points": [[28, 16], [28, 22]]}], pytest.approx(113, abs=5)),
        ([{}, {"shape_type": "point", "points": [[2, 2]]}], 384),
        ([{}, {"label": "__ignore__", "points": [[0, 0], [9, 0], [9, 9]]}], 384),
        ([{}, {"label": "_background_", "shape_type": "rectangle", "points": [[20, 10], [30, 20]]}], 284),
    ],
)
def test_labelme_shapes(folder, shapes, area):
    put(folder / "a.json", labelme(*shapes))
    mask = load_pairs(folder)[0].mask
    assert mask.sum() == area and not (mask & ~MASK).any()


def test_labelme_finds_a_renamed_or_embedded_photo(folder):
    put(folder / "a.json", labelme({}, imagePath="..\\IMG_0001.JPG"))
    put(folder / "b.json", labelme({}, imagePath="gone.png", imageData=png_text(PHOTO)))
    pairs = load_pairs(folder)
    assert pairs.names == ["a", "b"]
    assert np.array_equal(pairs[1].photo.working, PHOTO)


def test_an_annotation_reaches_no_photo_outside_the_folder_given(tmp_path):
    outside = put(tmp_path / "elsewhere/a.jpg", PHOTO)
    for written in (str(outside), "../elsewhere/a.jpg"):
        put(tmp_path / "set/coco.json", coco((0, "moth", POLYGON), files=[written]))
        with pytest.raises(CamoSpaceError, match="which is not there"):
            load_pairs(tmp_path / "set")
    assert load_pairs(tmp_path / "set/coco.json", photos=outside.parent).names == ["a"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_windows_saves_it(folder, encoding):
    text = json.dumps(labelme({"label": "蛾"}), indent=2, ensure_ascii=False)
    (folder / "a.json").write_text(text, encoding, newline="\r\n")
    assert np.array_equal(load_pairs(folder, classes="蛾")[0].mask, MASK)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (coco((0, "moth", [])), "with a box but no outline"),
        (coco((5, "moth", POLYGON)), "annotates image 5"),
        (coco((0, "moth", POLYGON), size=(120, 80)), "is 120 x 80, but the photo is 60 x 40"),
        (coco((0, "moth", [[0.1, 0.1, 0.9, 0.1, 0.5, 0.9]])), r"within 0\.\.1"),
        (coco((0, "moth", [[0, 0, 1e9, 0, 5, 9]])), "far outside"),
        (coco((0, "moth", [[0, 0, float("nan"), 0, 5, 9]])), "finite"),
        (coco((0, "moth", [[0, 0, 9, 0, 5, 9, 3]])), "x and y"),
        (coco((0, "moth", {"size": [40, 60], "counts": [5, 5]})), "do not add up"),
        (coco((0, "moth", {"size": [40, 60], "counts": "55"})), "do not add up"),
        (coco((0, "moth", {"size": [40, 60], "counts": "not runs"})), "damaged"),
        (coco((0, "moth", compressed(MASK.T))), "60 x 40 was expected"),
        (coco((0, "moth", "outline")), r"not valid COCO JSON: at annotations\.0\.segmentation"),
        (coco(), "gives no pairs.*no annotation"),
        (labelme({"shape_type": "line", "points": CORNERS[:2]}), "with a line but no outline"),
        (labelme({"points": [[1]]}), "not valid LabelMe JSON"),
    ],
)
def test_bad_annotations_are_named(folder, document, message):
    put(folder / "a.json", document)
    with pytest.raises(CamoSpaceError, match=message):
        load_pairs(folder)


def test_a_cut_off_file_is_named(folder):
    (folder / "a.json").write_text(json.dumps(labelme({}))[:50])
    with pytest.raises(CamoSpaceError, match=r"a\.json is not valid JSON"):
        load_pairs(folder)


@given(st.lists(st.tuples(st.integers(-80, 400), st.integers(-80, 280)), min_size=3, max_size=30), st.integers(1, 300))
def test_a_polygon_in_its_window_and_in_pieces_is_pycocotools_own(fifths, traced_at_once):
    points = np.array([(100, 100), *fifths]) / 5
    whole = coco_masks.decode(coco_masks.frPyObjects([points.ravel().tolist()], 40, 60)[0])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("camo_space.data.shapes.TRACED_AT_ONCE", traced_at_once)
        assert np.array_equal(Drawing(Path("x"), [Shape("polygon", "moth", points)]).paint((60, 40), "a"), whole)


def test_a_long_outline_is_traced_in_bounded_pieces(monkeypatch):
    lengths, trace = [], coco_masks.frPyObjects

    def measured(rings, *size):
        lengths.append(np.abs(np.diff(np.reshape(rings, (-1, 2)), axis=0)).max(1).sum())
        return trace(rings, *size)

    monkeypatch.setattr(coco_masks, "frPyObjects", measured)
    zigzag = np.c_[np.linspace(0, 400, 5000), np.arange(5000) % 2 * 300]
    Drawing(Path("x"), [Shape("polygon", "moth", zigzag)]).paint((400, 300), "a")
    assert sum(lengths) > 1_400_000 and max(lengths) < 510_000


@pytest.mark.parametrize(
    "shape",
    [
        Shape("polygon", "moth", np.array(CORNERS) + 900),
        Shape("rle", "moth", rle=Rle((2000, 2000), [2_000_000, 384, 1_999_616])),
        Shape("mask", "moth", np.array(CORNERS), png=png_text(mask_image(MASK[8:24, 16:40]))),
    ],
)
def test_a_small_shape_costs_only_its_own_area(shape):
    drawing = Drawing(Path("x"), [shape])
    assert drawing.paint((2000, 2000), "a").sum() == 384
    tracemalloc.start()
    mask = drawing.paint((2000, 2000), "a")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * mask.nbytes


def test_photos_that_labelme_embeds_are_not_kept_in_memory(folder):
    put(folder / "b.json", labelme({}, imagePath="gone.png", imageData=png_text(PHOTO)))
    assert len(pickle.dumps(load_pairs(folder))) < len(png_text(PHOTO)) / 2


@pytest.mark.parametrize("tool", ["labelme", "one coco file", "a coco file each", "coco files apart"])
def test_cameras_that_repeat_a_name(tmp_path, tool):
    cameras = ["north/100MEDIA", "south/100MEDIA", "south/101MEDIA"]
    if tool == "coco files apart":
        cameras = ["cam 1", "cam 10", "cam 2"]
    for camera in cameras:
        put(tmp_path / camera / "a.JPG", photo_of(camera))
        if tool == "labelme":
            put(tmp_path / camera / "a.json", labelme({}))
        elif tool != "one coco file":
            name = f"{camera}/coco.json" if tool == "a coco file each" else f"annotations/{camera}_coco.json"
            put(tmp_path / name, coco((0, "moth", POLYGON)))
    if tool == "one coco file":
        files = [f"D:/cards/{camera}/a.JPG" for camera in cameras]
        put(tmp_path / "coco.json", coco(*[(index, "moth", POLYGON) for index in range(3)], files=files))
    assert sorted(load_pairs(tmp_path).names) == [f"{camera}/a" for camera in cameras]


def test_finding_a_photo_does_not_look_at_every_cameras(monkeypatch):
    index = path_index.PathIndex([Path(f"/cards/cam{number}/images/a.jpg") for number in range(300)])
    index.find("a.jpg", Path("/cards/cam0/coco.json"))
    looked_at = []
    monkeypatch.setattr(Path, "absolute", lambda path: looked_at.append(path) or path)
    assert index.find("a.jpg", Path("/cards/cam7/coco.json")) == [Path("/cards/cam7/images/a.jpg")]
    assert len(looked_at) < 5 and len(index.find("a.jpg", Path("/cards/coco.json"))) == 300


def test_an_unannotated_photo_is_noticed_though_another_camera_has_its_name(tmp_path):
    for name in ("north/1.jpg", "north/2.jpg", "south/2.jpg"):
        put(tmp_path / name, photo_of(name))
    put(tmp_path / "c.json", coco((0, "moth", POLYGON), (1, "moth", POLYGON), files=["north/1.jpg", "south/2.jpg"]))
    assert load_pairs(tmp_path, unannotated_empty=True).names == ["north/1", "south/2", "north/2"]


def test_another_splits_photos_are_not_taken_as_empty(folder):
    put(folder / "b.jpg", PHOTO)
    put(folder / "instances_train.json", coco((0, "moth", POLYGON)))
    put(folder / "instances_val.json", coco((0, "moth", POLYGON), files=["b.jpg"]))
    assert load_pairs(folder, unannotated_empty=True).names == ["a"]


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
@pytest.mark.parametrize("written", ["images/a b.jpg", "upload/1/0fa1b2c3-a b.jpg", "/data/local-files/?d=a%20b.jpg"])
def test_label_studio_scales_an_upright_outline_to_the_stored_size(tmp_path, orientation, written):
    put(tmp_path / "images/a b.jpg", PHOTO, exif=rotated(orientation))
    document = coco((0, "moth", [[0, 0, 30, 0, 30, 10, 0, 10]]), files=[written])
    put(tmp_path / "result.json", {**document, "info": {"contributor": "Label Studio"}})
    for choice in (None, "stored"):
        pairs = load_pairs(tmp_path, mask_orientation=choice)
        expected = np.zeros(pairs[0].photo.size[::-1], bool)
        expected[: expected.shape[0] // 4, : expected.shape[1] // 2] = True
        assert np.array_equal(pairs[0].mask, expected) and len(pairs.notes) == 1


OTHER_TASKS = {
    "captions_val2017": [{"id": 1, "image_id": 0, "caption": "A moth."}],
    "panoptic_val2017": [{"image_id": 0, "file_name": "a.png", "segments_info": []}],
    "person_keypoints_val2017": [{"image_id": 0, "category_id": 0, "segmentation": LEAF, "keypoints": [1, 1, 2]}],
    "stuff_val2017": [{"image_id": 0, "category_id": 0, "segmentation": compressed(~MASK)}],
}


@pytest.mark.parametrize("photos", ["val2017", "images/val2017"])
def test_coco_as_it_is_downloaded(tmp_path, photos):
    put(tmp_path / photos / "a.jpg", PHOTO)
    put(tmp_path / "annotations/panoptic_val2017/a.png", palette_mask(~MASK, [0, 0, 0, 9, 90, 200]))
    put(tmp_path / "annotations/image_info_test2017.json", {"images": coco()["images"]})
    put(tmp_path / "annotations/instances_train2017.json", coco((0, "moth", POLYGON), files=["unfetched.jpg"]))
    put(tmp_path / "annotations/instances_val2017.json", coco((0, "moth", POLYGON)))
    for name, annotations in OTHER_TASKS.items():
        put(tmp_path / f"annotations/{name}.json", {**coco(), "annotations": annotations})
    assert [np.array_equal(pair.mask, MASK) for pair in load_pairs(tmp_path)] == [True]
    for name, held in [("captions_val", "captions"), ("panoptic_val", "panoptic"), ("image_info_test", "a list")]:
        with pytest.raises(CamoSpaceError, match=rf"no outlines in {name}2017\.json \({held}"):
            load_pairs(tmp_path / f"annotations/{name}2017.json")
    assert load_pairs(tmp_path / "annotations/person_keypoints_val2017.json")[0].mask.sum() == 100


def test_the_coco_file_of_a_split_that_is_not_chosen_is_not_read(tmp_path):
    put(tmp_path / "val/a.jpg", PHOTO)
    put(tmp_path / "instances_val.json", coco((0, "moth", POLYGON)))
    put(tmp_path / "instances_train.json", "{ still downloading")
    assert load_pairs(tmp_path, split="val").names == ["a"]
