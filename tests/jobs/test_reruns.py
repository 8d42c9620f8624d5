"""No rerun destroys a result or a user's file unless it is told to."""

import itertools
import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from camo_space import CamoSpaceError, pipeline
from camo_space.artifacts.manifests import SegmenterManifest
from camo_space.artifacts.storage import save_artifact
from camo_space.hub.sources import load_artifact
from camo_space.jobs import Summary, segment_folder
from tests.commands import run
from tests.jobs.folders import WithoutModel, column, contents, put_flat, read_table, rows_of
from tests.samples import put

NAMES = ["a.jpg", "a.png", "site/b.bmp"]


@pytest.fixture
def done(find, photos, out):
    """The files of a finished job."""
    segment_folder(find, photos, out, extras=["overlay", "coco"])
    return contents(out)


def pictures(files):
    return {name: content for name, content in files.items() if "/" in name}


def widths(photos):
    return {name: str(Image.open(photos / name).width) for name in contents(photos)}


def edit(path):
    """Change one byte, and neither the size nor the time."""
    before, content = path.stat(), bytearray(path.read_bytes())
    content[-3] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    return bytes(content)


def test_a_rerun_segments_only_new_and_failed_photos(find, photos, out):
    (photos / "bad.jpg").write_bytes(b"")
    assert segment_folder(find, photos, out) == Summary(found=0, empty=3, errors=1, reused=0)
    put_flat(photos, "bad.jpg", "new.jpg")
    (photos / "a.jpg").touch()
    (out / "masks/a.png.png").write_bytes(b"")
    assert segment_folder(find, photos, out) == Summary(found=0, empty=5, errors=0, reused=3)
    assert column(out, "width") == widths(photos)


@pytest.mark.parametrize("card", ["photos", "elsewhere"])
def test_a_second_card_with_the_same_names_is_refused(find, photos, out, done, card):
    with pytest.raises(CamoSpaceError, match=r"another photo named a\.jpg.*--prune"):
        segment_folder(find, put_flat(photos.with_name(card), *NAMES, "c.jpg"), out)
    assert contents(out) == done


def test_an_edited_photo_is_segmented_again_only_when_told(find, photos, out, done):
    edit(photos / "site/b.bmp")
    with pytest.raises(CamoSpaceError, match=r"another photo named site/b\.bmp"):
        segment_folder(find, photos, out)
    assert segment_folder(find, photos, out, prune=True) == Summary(found=0, empty=3, errors=0, reused=2)
    assert set(column(out, "note").values()) == {""}


def test_a_photo_renamed_over_another_replaces_its_result_only_when_told(find, photos, out, done):
    (photos / "a.png").replace(photos / "a.jpg")
    with pytest.raises(CamoSpaceError, match=r"another photo named a\.jpg"):
        segment_folder(find, photos, out)
    segment_folder(find, photos, out, overwrite=True)
    assert column(out, "width") == widths(photos)


def test_a_second_card_can_join_under_its_own_name(find, photos, out, done):
    card = put_flat(photos.with_name("card"), "a.jpg")
    assert segment_folder(find, [photos, card], out).reused == 3
    assert segment_folder(find, card, out, prune=True) == Summary(found=0, empty=4, errors=0, reused=1)
    assert list(rows_of(out)) == ["card/a.jpg", *(f"photos/{name}" for name in NAMES)]


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_text("spoiled")], ids=["gone", "unreadable"])
def test_a_lost_photo_keeps_its_result_until_it_is_pruned(find, photos, out, done, spoil, overwrite):
    original = (photos / "a.png").read_bytes()
    spoil(photos / "a.png")
    summary = segment_folder(find, photos, out, overwrite=overwrite)
    assert (summary.empty, summary.errors, summary.missing) == (3, 0, 1)
    assert column(out, "note") == {"a.jpg": "", "a.png": "missing", "site/b.bmp": ""}
    assert pictures(contents(out)) == pictures(done) and b"missing" in (out / "contact-sheet.html").read_bytes()
    assert [image.get("note") for image in json.loads((out / "coco.json").read_text())["images"]][1] == "missing"

    (photos / "a.png").write_bytes(original)
    assert segment_folder(WithoutModel(find), photos, out).reused == 3 and contents(out) == done

    spoil(photos / "a.png")
    outcome = run("segment", photos, "--out", out, "--task", "rag-seg", "--prune")
    assert "Dropped" in outcome.err and not [name for name in contents(out) if "a.png" in name]
    assert column(out, "status").get("a.png") == ("error" if (photos / "a.png").exists() else None)
    assert set(column(out, "note").values()) == {""}


@pytest.mark.parametrize("mount_point_stays", [False, True])
def test_an_unplugged_drive_loses_nothing_even_to_prune(find, photos, out, done, mount_point_stays):
    away = photos.rename(photos.with_name("away"))
    if mount_point_stays:
        photos.mkdir()
    with pytest.raises(CamoSpaceError, match="nothing was pruned"):
        segment_folder(find, photos, out, prune=True)
    with pytest.raises(CamoSpaceError, match="no file or folder"):
        segment_folder(find, photos.with_name("typo"), out)
    assert segment_folder(WithoutModel(find), photos, out, extras=["cutout"]).missing == 3
    assert column(out, "note") == dict.fromkeys(NAMES, "missing") and pictures(contents(out)) == pictures(done)
    assert segment_folder(WithoutModel(find), away, out) == Summary(found=0, empty=3, errors=0, reused=3)
    assert all(column(out, "cutout").values()) and b"../away/a.jpg" in (out / "contact-sheet.html").read_bytes()


def test_naming_a_part_of_the_job_leaves_the_rest(find, photos, out, done):
    for part in ("a.jpg", "site"):
        assert segment_folder(find, photos / part, out, prune=True, overwrite=True).empty == 3
        assert contents(out) == done


def test_a_job_can_grow_a_photo_at_a_time(find, photos, out):
    for name in NAMES:
        segment_folder(find, photos / name, out)
    assert column(out, "note") == dict.fromkeys(NAMES, "")


@settings(max_examples=15)
@given(st.permutations([*NAMES, "card 1/a.jpg", "c.jpg"]))
def test_results_and_edits_follow_renamed_photos(find, tmp_path_factory, names):
    root = tmp_path_factory.mktemp("renamed")
    photos, out = put_flat(root / "photos", *NAMES), root / "out"
    segment_folder(find, photos, out)
    edited, files = edit(out / "thumbnails/a.jpg.jpg"), contents(photos)
    shutil.rmtree(photos)
    for old, new in zip(NAMES, names, strict=False):
        (photos / new).parent.mkdir(parents=True, exist_ok=True)
        (photos / new).write_bytes(files[old])
    assert segment_folder(find, put_flat(photos, names[3]), out) == Summary(found=0, empty=4, errors=0, reused=3)
    assert column(out, "width") == widths(photos) and (out / f"thumbnails/{names[0]}.jpg").read_bytes() == edited
    assert column(out, "mask") == {name: f"masks/{name}.png" for name in names[:4]}


@pytest.mark.parametrize("flags", [{}, {"overwrite": True}, {"prune": True}], ids=str)
def test_every_edit_is_kept_in_place_or_under_a_name_that_is_reported(find, photos, out, done, flags):
    names = ["masks/a.jpg.png", "overlays/a.jpg.jpg", "results.csv", "contact-sheet.html", "coco.json"]
    if "prune" in flags:
        (photos / "a.jpg").unlink()
    edits, notes = {name: edit(out / name) for name in names}, []
    segment_folder(find, photos, out, tell=notes.append, **flags)
    for name, content in edits.items():
        path = out / "kept-files" / name if flags or "/" not in name else out / name
        assert path.read_bytes() == content and (path == out / name or str(path) in notes[-1])
    again = edit(out / "results.csv")
    segment_folder(find, photos, out)
    kept = contents(out / "kept-files")
    assert (kept["results.csv"], kept["results-2.csv"], len(kept)) == (edits["results.csv"], again, 6 if flags else 4)


def test_a_users_files_where_new_ones_go_are_kept(find, photos, out):
    put(out / "coco.json", {"mine": 1})
    segment_folder(find, photos, out)
    assert json.loads((out / "coco.json").read_text()) == {"mine": 1}
    put_flat(out, "masks/new.jpg.png", "masks/mine.png", "overlays/a.jpg.jpg/inside.png")
    (out / "cutouts").write_text("a file where a folder goes")
    (out / "thumbnails/new.jpg.jpg").symlink_to(photos / "a.jpg")
    before, sources = contents(out), contents(put_flat(photos, "new.jpg"))
    segment_folder(find, photos, out, extras=["overlay", "cutout", "coco"], prune=True)
    kept = contents(out / "kept-files")
    assert len(kept) == 5 and kept.items() <= before.items() and contents(photos) == sources
    assert (out / "masks/mine.png").exists() and all(row["cutout"] for row in read_table(out).values())


def test_a_table_that_is_held_open_costs_no_work(find, photos, out, done, monkeypatch):
    def replace(draft, target, replace=Path.replace):
        if target.name == "results.csv":
            raise PermissionError
        return replace(draft, target)

    with monkeypatch.context() as windows, pytest.raises(CamoSpaceError, match=r"results\.csv .* close it"):
        windows.setattr(Path, "replace", replace)
        segment_folder(find, put_flat(photos, "new.jpg"), out)
    assert b"new.jpg" in (out / "contact-sheet.html").read_bytes()
    assert segment_folder(WithoutModel(find), photos, out).reused == len(rows_of(out)) == 4
    assert not (out / "kept-files").exists()


@pytest.mark.parametrize(
    ("database", "options", "message"),
    [("cod", {"threshold": 0.123}, "threshold was"), ("sod", {}, "database or weights")],
)
def test_other_settings_are_not_mixed_in(photos, out, done, database, options, message):
    other = pipeline(database=database)
    with pytest.raises(CamoSpaceError, match=f"other settings: .*{message}"):
        segment_folder(other, photos, out, prune=True, **options)
    assert contents(out) == done
    assert segment_folder(other, photos, out, overwrite=True, **options).reused == 0


def test_another_design_with_the_same_tensors_is_refused(photos, out, tmp_path):
    shipped = load_artifact("sam-fast", SegmenterManifest)
    design = shipped.manifest.design.model_copy(update={"close_view": False})
    model = save_artifact(tmp_path / "model", shipped.manifest.model_copy(update={"design": design}), shipped.tensors)
    segment_folder(pipeline("cos"), photos, out)
    with pytest.raises(CamoSpaceError, match="other settings: the database or weights"):
        segment_folder(pipeline("cos", model=model), photos, out)


def test_an_overwrite_that_replaced_nothing_can_be_abandoned(find, photos, out, done):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        segment_folder(find, photos, out, overwrite=True, threshold=0.123, progress=interrupt)
    assert segment_folder(WithoutModel(find), photos, out).reused == 3 and contents(out) == done


def test_a_mask_that_was_edited_into_something_else_stays_and_stops_nothing(find, photos, out, done):
    put_flat(out, "masks/a.jpg.png")
    (out / "masks/a.png.png").write_text("notes")
    masks = contents(out / "masks")
    assert segment_folder(WithoutModel(find), photos, out, extras=["cutout"]).errors == 0
    assert contents(out / "masks") == masks and len(contents(out / "cutouts")) == 3


def test_results_that_overwrite_has_not_reached_are_marked_and_never_reused(find, photos, out, done):
    segment_folder(find, photos / "a.jpg", out, overwrite=True, threshold=0.123)
    assert column(out, "note") == {"a.jpg": "", "a.png": "outdated", "site/b.bmp": "outdated"}
    with pytest.raises(CamoSpaceError, match="other settings"):
        segment_folder(find, photos, out)
    assert segment_folder(find, photos, out, threshold=0.123).reused == 1


def test_a_failure_under_overwrite_leaves_the_earlier_result(find, photos, out, done, monkeypatch):
    monkeypatch.setattr(type(find), "__call__", lambda *_, **__: 1 / 0)
    assert segment_folder(find, photos, out, overwrite=True, threshold=0.123) == Summary(0, 3, errors=3, reused=0)
    assert pictures(contents(out)) == pictures(done) and set(column(out, "note").values()) == {"outdated"}


@pytest.mark.parametrize("damage", [b"", b"\xff\0", b"[]", b"7", b'{"picture_bytes": 1}'])
def test_damaged_state_costs_only_the_photo_that_it_describes(find, photos, out, done, damage):
    (record,) = (path for path in out.glob(".camo-space/records/*") if b'"file":"a.png"' in path.read_bytes())
    record.write_bytes(damage)
    assert segment_folder(find, photos, out).reused == 2 and contents(out).items() >= done.items()
    (out / ".camo-space/job.json").write_bytes(damage)
    with pytest.raises(CamoSpaceError, match="other settings"):
        segment_folder(find, photos, out, threshold=0.123)
    assert segment_folder(WithoutModel(find), photos, out).reused == 3


def test_a_later_versions_job_is_left_alone(find, photos, out, done):
    path = out / ".camo-space/job.json"
    put(path, json.loads(path.read_text()) | {"format_version": 3})
    with pytest.raises(CamoSpaceError, match="later version"):
        segment_folder(find, photos, out, overwrite=True)
    assert contents(out) == done


class Killed(BaseException):
    pass


@pytest.mark.parametrize("change", ["overwrite", "extras", "swap", "prune"])
def test_a_kill_at_any_step_loses_nothing(find, tmp_path, monkeypatch, change):
    photos, first = put_flat(tmp_path / "photos", "a.png", "b.png"), tmp_path / "first"
    segment_folder(find, photos, first)
    edited, before = edit(first / "thumbnails/a.png.jpg"), widths(photos)
    options = {
        "overwrite": {"overwrite": True, "threshold": 0.123},
        "extras": {"extras": ["overlay", "coco"]},
        "prune": {"prune": True},
    }.get(change, {})
    if change == "overwrite":
        put_flat(photos, "a.png")
    elif change == "prune":
        (photos / "a.png").unlink()
    elif change == "swap":
        for old, new in (("a.png", "c.png"), ("b.png", "a.png"), ("c.png", "b.png")):
            (photos / old).rename(photos / new)

    for last in itertools.count():
        out, steps = shutil.copytree(first, tmp_path / f"out-{last}"), itertools.count()

        def until_killed(change_disk, steps=steps, last=last):
            def step(*arguments, **settings):
                if next(steps) >= last:
                    raise Killed
                return change_disk(*arguments, **settings)

            return step

        try:
            with monkeypatch.context() as disk:
                for name in ("replace", "rename", "unlink"):
                    disk.setattr(Path, name, until_killed(getattr(Path, name)))
                segment_folder(find, photos, out, **options)
            break
        except Killed:
            pass
        if change in ("overwrite", "extras"):
            for name, row in read_table(out).items():
                width = str(Image.open(out / row["mask"]).width)
                assert width in (before[name], widths(photos)[name])
                assert width == row["width"] or "outdated" in row["note"]
        segment_folder(find, photos, out, **options)
        assert column(out, "width") == widths(photos) and set(column(out, "note").values()) == {""}
        assert edited in contents(out).values() and not (out / "kept-files/masks").exists()
    assert last > 4
