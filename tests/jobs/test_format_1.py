"""made_by_0_2_0 holds jobs that 0.2.0 wrote on generated scenes: cos with --coco --overlays, and plain ovcos."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.mask import decode

from camo_space import CamoSpaceError, pipeline
from camo_space.jobs import Summary, segment_folder
from camo_space.jobs.pictures import with_masks
from camo_space.jobs.records import ObjectRecord, Record
from tests.jobs.folders import WithoutModel, column, contents, put_flat, read_table, rows_of
from tests.samples import put

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

OPTIONS = {"cos": {}, "ovcos": {"labels": "car, teapot, frog"}}


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(Path(__file__).with_name("made_by_0_2_0"), tmp_path / "old")


def rerun(old, task, **options):
    return segment_folder(WithoutModel(pipeline(task)), old / "photos", old / task, **OPTIONS[task] | options)


@pytest.mark.parametrize("task", OPTIONS)
def test_the_same_command_writes_everything_again(old, task):
    out = old / task
    rows, masks = rows_of(out), contents(out / "masks")
    for path in (out / "results.csv", *out.glob("[to]*s/**/*.jpg")):
        path.unlink()
    assert rerun(old, task) == Summary(found=2, empty=1, errors=1, reused=3)
    rows["one.jpg"]["label"] = ""
    assert all(row.items() <= rows_of(out)[file].items() for file, row in rows.items())
    assert contents(out / "masks") == masks and len(contents(out / "thumbnails")) == 3
    assert (out / "contact-sheet.html").read_bytes().count(b"<img") == 3

    everything = contents(out)
    shutil.rmtree(out / "masks")
    rerun(old, task)
    assert contents(out).keys() == everything.keys() and rows_of(out).keys() == rows.keys()


def test_coco_json_stays_the_same_and_the_old_files_are_kept(old):
    before = contents(old / "cos")
    rerun(old, "cos")
    after = contents(old / "cos")
    assert set(before.values()) <= set(after.values())
    assert json.loads(after["coco.json"])["annotations"] == json.loads(before["coco.json"])["annotations"]


def test_outputs_can_be_added_and_a_guess_stops_being_a_fact(old):
    out, notes = old / "ovcos", []
    thumbnail = (out / "thumbnails/one.jpg.jpg").read_bytes()
    rerun(old, "ovcos", extras=["coco", "overlay", "cutout", "probability"], tell=notes.append)
    coco = COCO(out / "coco.json")
    objects = [
        (coco.annToMask(one).sum(), coco.cats[one["category_id"]]["name"], one.get("label_guess"))
        for one in coco.anns.values()
    ]
    assert objects == [(2779, "object", "frog"), (1780, "frog", None), (1725, "object", "frog")]
    assert column(out, "label_guess")["one.jpg"] == "frog"
    assert (out / "kept-files/thumbnails/one.jpg.jpg").read_bytes() == thumbnail
    assert len(contents(out / "overlays")) == len(contents(out / "cutouts")) == 3
    assert not any(column(out, "probability").values()) and "soft map" in " ".join(notes)


def test_an_edited_mask_stays_and_is_exported_as_it_is(old):
    out = old / "ovcos"
    edited = put(out / "masks/one.jpg.png", np.pad(np.ones((10, 20), bool), ((4, 130), (2, 170)))).read_bytes()
    rerun(old, "ovcos", extras=["coco"])
    first = COCO(out / "coco.json").anns[1]
    assert (first["area"], first["bbox"], read_table(out)["one.jpg"]["area"]) == (200, [2, 4, 20, 10], "2779")
    assert (out / "masks/one.jpg.png").read_bytes() == edited


def test_further_photos_and_other_settings_are_refused_and_the_results_stay(old):
    out = old / "ovcos"
    before = contents(out)
    with pytest.raises(CamoSpaceError, match="other settings: labels"):
        rerun(old, "ovcos", labels="moth")
    assert contents(out) == before
    put_flat(old / "photos", "new.jpg", "one.jpg")
    for _ in range(2):
        with pytest.raises(CamoSpaceError, match=r"0\.2\.0. Not segmented: new.jpg, one.jpg. .*--out.*--overwrite"):
            rerun(old, "ovcos")
        assert column(out, "note") == {"bad.jpg": "", "night.png": "", "one.jpg": "missing", "site/two.jpg": ""}
    assert set(before.values()) <= set(contents(out).values())


def test_overwrite_deletes_no_file_that_may_have_been_edited(old, find):
    before = contents(old / "cos")
    segment_folder(find, put_flat(old / "photos", "one.jpg", "site/two.jpg"), old / "cos", overwrite=True)
    assert set(before.values()) <= set(contents(old / "cos").values())
    assert {(row["status"], row["note"]) for row in read_table(old / "cos").values()} == {("empty", ""), ("error", "")}


@given(st.integers(8, 30), st.integers(8, 30), st.integers(2, 18))
def test_an_object_inside_anothers_box_is_told_from_it(tmp_path_factory, left, top, side):
    ring, inner = np.ones((60, 60), bool), np.zeros((60, 60), bool)
    ring[3:-3, 3:-3] = ring[:, 30] = False
    inner[top : top + side, left : left + side] = True
    objects = [
        ObjectRecord(box_xyxy=Image.fromarray(mask).getbbox(), area=mask.sum(), confidence=1, label=None)
        for mask in (ring, inner)
    ]
    place = {"key": "a", "file": "a", "source": "a", "stem": "a", "stamp": (0, 0, 0)}
    record = Record(**place, status="found", size=(60, 60), objects=objects)
    recovered = with_masks(record, put(tmp_path_factory.mktemp("mask") / "a.png", ring | inner)).objects
    for found, mask in zip(recovered, (ring, inner), strict=True):
        assert np.array_equal(decode({"size": [60, 60], "counts": found.runs}), mask)
