"""Flat frames go through the real pipeline without a model pass, so the bookkeeping is tested on those."""

import csv
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from urllib.parse import unquote

import numpy as np
import pytest
from PIL import ExifTags, Image
from pycocotools.coco import COCO

from camo_space import CamoSpaceError, pipeline
from camo_space.evaluation import load_pairs
from camo_space.jobs import Summary, segment_folder
from camo_space.jobs.contact_sheet import contact_sheet
from camo_space.jobs.records import Record
from camo_space.jobs.table import results_table
from camo_space.synthetic import generate_scene
from tests.commands import run
from tests.samples import put

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

SEGMENT = ["-m", "camo_space.cli", "segment", "--database", "cod"]


@pytest.fixture(scope="module")
def find():
    return pipeline("rag-seg")


def put_flat(folder, *names, size=(40, 30), level=0):
    for name in names:
        put(folder / name, Image.new("RGB", size, (level,) * 3))
    return folder


@pytest.fixture
def photos(tmp_path):
    return put_flat(tmp_path / "photos", "a.jpg", "a.png", "site/b.bmp")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def rows_of(out):
    with (out / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len({row["file"] for row in rows}) == len(rows)
    masks = {path.relative_to(out).as_posix() for path in (out / "masks").rglob("*") if path.is_file()}
    assert sorted(row["mask"] for row in rows if row["status"] != "error") == sorted(masks)
    for row in rows:
        if row["mask"]:
            mask = np.asarray(Image.open(out / row["mask"]))
            assert (mask.shape, np.count_nonzero(mask)) == ((int(row["height"]), int(row["width"])), int(row["area"]))
    return {row["file"]: row for row in rows}


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """One job with every output, on two animals, an empty frame and a cut-off file."""
    folder = tmp_path_factory.mktemp("survey")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2024:05:01 06:30:00"
    turned = put(folder / "in/día 1/#1 50%.JPG", generate_scene(0)[0].rotate(90, expand=True), exif=exif, quality=95)
    put(folder / "in/two.png", generate_scene(1, objects=2)[0])
    put_flat(folder / "in", "night.jpg")
    (folder / "in/cut.jpg").write_bytes(turned.read_bytes()[:5000])
    (folder / "in/clip.mp4").write_text("video")
    outputs = ("--overlays", "--cutouts", "--probabilities", "--coco")
    return folder, run("segment", folder / "in", "--out", folder / "out", "--database", "cod", *outputs)


def test_a_bad_file_gets_a_row_and_the_rest_finish(survey):
    folder, outcome = survey
    rows = rows_of(folder / "out")
    statuses = {file: row["status"] for file, row in rows.items()}
    assert statuses == {"cut.jpg": "error", "día 1/#1 50%.JPG": "found", "night.jpg": "empty", "two.png": "found"}
    assert "cut off" in rows["cut.jpg"]["error"]
    assert outcome.code == 1 and "cut.jpg: The file is cut off" in outcome.err and "1 .mp4" in outcome.err
    assert re.search(r"4/4 \[\d+:\d+<\d+:\d+", outcome.err)


def test_the_files_hold_the_librarys_result(survey, find):
    out, file = survey[0] / "out", "día 1/#1 50%.JPG"
    row, result = rows_of(out)[file], find(survey[0] / "in" / file)
    mask, overlay, cutout, probability = (
        np.asarray(Image.open(out / row[kind])) for kind in ("mask", "overlay", "cutout", "probability")
    )
    assert np.array_equal(mask, result.mask * 255) and np.array_equal(cutout[..., 3], mask)
    assert np.array_equal(cutout[result.mask, :3], np.asarray(result.photo.full())[result.mask])
    assert np.abs(probability / 255 - result.probability).max() < 0.002 and overlay.shape == (384, 512, 3)
    assert (
        tuple(int(row[f"box_{side}"]) for side in ("left", "top", "right", "bottom")) == Image.fromarray(mask).getbbox()
    )
    assert float(row["confidence"]) == pytest.approx(result.confidence, abs=1e-4)
    assert (row["captured_at"], int(row["objects"])) == ("2024-05-01 06:30:00", len(result.objects))


def test_coco_json_is_read_by_pycocotools_and_by_the_pair_loader(survey):
    out = survey[0] / "out"
    rows, coco = rows_of(out), COCO(out / "coco.json")
    assert len(coco.imgs) == 3
    for image in coco.imgs.values():
        row, annotations = rows[image["file_name"]], coco.imgToAnns[image["id"]]
        assert len(annotations) == int(row["objects"])
        assert np.all(sum(map(coco.annToMask, annotations)) * 255 == np.asarray(Image.open(out / row["mask"])))
    pairs = load_pairs(out / "coco.json", photos=survey[0] / "in")
    assert [pair.mask.sum() for pair in pairs] == [
        int(row["area"]) for row in rows.values() if row["status"] == "found"
    ]


def test_the_contact_sheet_is_sorted_and_its_links_work(survey):
    out = survey[0] / "out"
    page, rows = (out / "contact-sheet.html").read_text(encoding="utf-8"), rows_of(out)
    confidences = [float(rows[file]["confidence"]) for file in re.findall(r'alt="([^"]+)"', page)]
    assert len(confidences) == 3 and confidences == sorted(confidences, reverse=True) and "cut.jpg" in page
    assert all((out / unquote(address)).is_file() for address in re.findall(r'(?:href|src)="([^"#][^"]*)"', page))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(1)", "\t=1", 'a;=1,"b"\n=2', "<img src=x>"])
def test_names_and_labels_stay_text(tmp_path, text):
    fields = {"stamp": (0, 0, 0), "size": (1, 1), "confidence": 1, "picture_bytes": {"mask": 1, "thumbnail": 1}}
    record = Record(file=text, source=text, stem="a", status="found", label=text, label_score=1, **fields)
    table = results_table([record], ()).decode("utf-8-sig").splitlines(keepends=True)
    (row,) = csv.DictReader(table)
    assert row["file"].endswith(text) and row["label"].endswith(text)
    assert not any(cell.startswith(("=", "+", "-", "@", "\t")) for cell in row.values())
    assert b"<img src=x>" not in contact_sheet([record], tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not allow all of these names")
def test_awkward_names_each_keep_a_mask(find, photos, out):
    put_flat(
        photos, "A.jpg", "x;=1.jpg", "x_=1.jpg", "line\nbreak.jpg", os.fsdecode(b"caf\xe9.jpg"), "l" * 251 + ".jpg"
    )
    (photos / "gone.jpg").symlink_to("nowhere.jpg")
    (photos / "site/loop").symlink_to(photos)
    assert segment_folder(find, photos, out) == Summary(found=0, empty=9, errors=1, reused=0)
    assert len({row["mask"].casefold() for row in rows_of(out).values()}) == 10
    assert segment_folder(find, photos, out).reused == 9


def test_a_rerun_does_only_what_no_longer_holds(find, photos, out):
    put_flat(photos, "deleted.jpg", "touched.jpg", "torn.jpg")
    (photos / "bad.jpg").write_bytes(b"")
    assert segment_folder(find, photos, out) == Summary(found=0, empty=6, errors=1, reused=0)
    assert segment_folder(find, photos, out) == Summary(found=0, empty=6, errors=1, reused=6)

    before = (photos / "site/b.bmp").stat()
    put_flat(photos, "site/b.bmp", size=(20, 60))
    assert (photos / "site/b.bmp").stat().st_size == before.st_size
    os.utime(photos / "site/b.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    put_flat(photos, "bad.jpg", "new.jpg")
    (photos / "a.png").write_text("spoiled")
    (photos / "deleted.jpg").unlink()
    (photos / "touched.jpg").touch()
    (out / "masks/torn.jpg.png").write_bytes(b"")
    assert segment_folder(find, photos, out) == Summary(found=0, empty=6, errors=1, reused=2)
    rows = rows_of(out)
    assert (rows["site/b.bmp"]["width"], rows["a.png"]["status"], "deleted.jpg" in rows) == ("20", "error", False)


def test_moved_photos_are_not_done_again(find, photos, out):
    segment_folder(find, photos, out)
    moved = shutil.copytree(photos, photos.with_name("moved"), copy_function=shutil.copy)
    shutil.rmtree(photos)
    assert segment_folder(find, moved, out).reused == 3
    assert "../moved/a.jpg" in (out / "contact-sheet.html").read_text(encoding="utf-8")


def test_an_output_asked_for_later_covers_every_photo_from_then_on(find, photos, out):
    segment_folder(find, photos, out)
    assert segment_folder(find, photos, out, extras=["overlay"]).reused == 0
    assert segment_folder(find, put_flat(photos, "new.jpg"), out).reused == 3
    assert all((out / row["overlay"]).is_file() for row in rows_of(out).values())


@pytest.mark.parametrize(
    ("database", "options", "message"),
    [("cod", {"threshold": 0.123}, "threshold was"), ("sod", {}, "database or weights")],
)
def test_other_settings_are_not_mixed_in(find, photos, out, database, options, message):
    segment_folder(find, photos, out, extras=["overlay", "coco"])
    other = pipeline(database=database)
    with pytest.raises(CamoSpaceError, match=f"other settings: .*{message}"):
        segment_folder(other, photos, out, **options)
    assert segment_folder(find, photos, out).reused == 3
    assert segment_folder(other, photos, out, overwrite=True, **options).reused == 0
    assert len(rows_of(out)) == 3 and not (out / "coco.json").exists() and not list(out.glob("overlays/**/*.jpg"))


def test_results_of_another_format_version_are_refused(find, photos, out):
    segment_folder(find, photos, out)
    path = out / ".camo-space/job.json"
    put(path, json.loads(path.read_text()) | {"format_version": 2})
    with pytest.raises(CamoSpaceError, match="format that this version cannot read"):
        segment_folder(find, photos, out)
    assert segment_folder(find, photos, out, overwrite=True).empty == 3


def test_a_card_mounted_in_the_first_ones_place_is_noticed(find, photos, out):
    segment_folder(find, photos, out)
    shutil.rmtree(photos)
    with pytest.raises(CamoSpaceError, match="not among these inputs"):
        segment_folder(find, put_flat(photos, "c.jpg"), out)
    assert len(rows_of(out)) == 3


def test_a_job_can_grow_a_photo_at_a_time(find, photos, out):
    for name in ("a.jpg", "a.png"):
        segment_folder(find, photos / name, out)
    assert list(rows_of(out)) == ["a.jpg", "a.png"]
    assert segment_folder(find, photos, out).reused == 2


def test_another_card_does_not_replace_the_first_ones_results(find, photos, out):
    segment_folder(find, photos, out)
    card = put_flat(photos.with_name("card"), "a.jpg", size=(90, 90))
    with pytest.raises(CamoSpaceError, match="not among these inputs"):
        segment_folder(find, card, out)
    segment_folder(find, [photos, card, card / "a.jpg"], out)
    assert list(rows_of(out)) == ["card/a.jpg", "photos/a.jpg", "photos/a.png", "photos/site/b.bmp"]


@pytest.mark.parametrize("inside", [".", "results"])
def test_output_is_never_taken_for_input(find, photos, inside):
    before = {path: path.read_bytes() for path in photos.rglob("*.*")}
    for out in (photos / inside, photos / inside, photos / "second"):
        segment_folder(find, photos, out, extras=["overlay", "cutout", "probability"])
        assert list(rows_of(out)) == ["a.jpg", "a.png", "site/b.bmp"]
    assert all(path.read_bytes() == content for path, content in before.items())
    with pytest.raises(CamoSpaceError, match="lies where the results go"):
        segment_folder(find, photos / inside / "masks", photos / inside)


def test_a_users_own_files_are_never_replaced(find, photos):
    put_flat(photos, "masks/a.jpg.png")
    with pytest.raises(CamoSpaceError, match="already holds masks"):
        segment_folder(find, photos / "a.jpg", photos, overwrite=True)
    with pytest.raises(CamoSpaceError, match="a file; expected a folder"):
        segment_folder(find, photos, photos / "a.png")


@pytest.mark.parametrize(
    ("name", "message"), [("typo", "There is no file or folder"), ("videos", "There are no photos")]
)
def test_no_input_leaves_no_output(tmp_path, out, name, message):
    (tmp_path / "videos").mkdir()
    outcome = run("segment", tmp_path / name, "--out", out, "--database", "cod")
    assert outcome.code == 1 and message in outcome.err and not out.exists()


def test_ctrl_c_leaves_a_table_of_what_is_done(find, photos, out):
    def interrupt(stage, done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        segment_folder(find, put_flat(photos, *(f"{n}.jpg" for n in range(9))), out, progress=interrupt)
    done = len(rows_of(out))
    assert 0 < done < 12 and segment_folder(find, photos, out).reused == done


def test_a_running_job_keeps_others_out_and_resumes_after_a_kill(find, tmp_path, out):
    photos = put_flat(tmp_path / "photos", *(f"{n}.jpg" for n in range(20)))
    # The first process is still at these when it is killed.
    for number in range(12):
        put(photos / f"slow-{number}.jpg", generate_scene(0)[0])
    with subprocess.Popen([sys.executable, *SEGMENT, photos, "--out", out], stderr=subprocess.DEVNULL) as job:
        try:
            while len(list(out.glob("masks/*"))) < 10:
                assert job.poll() is None
                time.sleep(0.05)
            with pytest.raises(CamoSpaceError, match="Another job is running"):
                segment_folder(find, photos, out)
        finally:
            job.kill()
    put_flat(photos, *(f"slow-{number}.jpg" for number in range(12)))
    assert segment_folder(find, photos, out).reused >= 9
    assert len(rows_of(out)) == 32


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_share_a_folder(find, photos, out):
    put(photos / "animal.jpg", generate_scene(0)[0])
    (photos / "bad.jpg").write_bytes(b"")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    job = subprocess.run(
        [sys.executable, *launcher, *SEGMENT, photos, "--out", out],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert job.returncode and job.stderr.count("1 found, 3 empty") == 1, job.stderr
    assert "3/3" in job.stderr and len(rows_of(out)) == 5
    assert segment_folder(find, photos, out).reused == 4
