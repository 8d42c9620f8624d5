import json
import subprocess
import sys

import numpy as np
import pytest

from camo_space import CamoSpaceError, pipeline
from camo_space.evaluation import evaluate, evaluate_predictions, load_pairs
from camo_space.evaluation.metrics import score_map
from camo_space.options import OPTION_SPECS
from camo_space.synthetic import generate_scene
from tests.commands import run
from tests.samples import MASK, PHOTO, palette_mask, put, put_ovcamo, put_pairs, rotated


def scores_of(tmp_path, *arguments):
    outcome = run("evaluate", *arguments, "--json", tmp_path / "new/report.json")
    assert outcome.code == 0, outcome.err
    return json.loads((tmp_path / "new/report.json").read_text()), outcome


def test_another_methods_predictions(tmp_path):
    data = put_pairs(tmp_path / "data", "a", "[b]", "c")
    put(tmp_path / "maps/a.png", MASK[::2, ::2].repeat(4, 0).repeat(4, 1))
    put(tmp_path / "maps/[b].jpg.png", MASK.astype(np.uint8))
    put(tmp_path / "maps/c.png", MASK * np.uint8(60) + np.eye(40, 60, dtype=np.uint8))
    put(tmp_path / "maps/unrelated.png", MASK)
    report, outcome = scores_of(tmp_path, data, "--predictions", tmp_path / "maps")
    assert (report["photos"], report["found"]) == (3, 2)
    assert (report["scores"]["soft map"]["IoU"], report["scores"]["binary mask"]["IoU"]) == (1, pytest.approx(2 / 3))
    assert "stretches" in report["protocol"]["stretch"] and "pysodmetrics" in report["protocol"]["versions"]
    assert "Predictions resized to their photos: a.png" in outcome.err
    assert outcome.out.splitlines()[2].split()[-1] == "0.667" and "2 of 3 photos" in outcome.out


def scored(tmp_path, prediction, suffix="png", truth=None, **options):
    data = put_pairs(tmp_path / "data", "a", mask=truth)
    return evaluate_predictions(put(tmp_path / f"maps/a.{suffix}", prediction).parent, load_pairs(data, **options))


LABEL_MAP = (MASK * 2 + np.roll(MASK, 16, 0)).astype(np.uint8)
SOFT = np.where(MASK, 0.6, np.linspace(0, 0.3, 60))


@pytest.mark.parametrize(
    ("suffix", "mask"),
    [
        ("png", palette_mask(MASK, [0, 0, 0, 128, 0, 0])),
        ("png", palette_mask(MASK, [0, 0, 0, 0, 0, 0])),
        ("png", MASK * np.uint8(38)),
        ("png", MASK.astype(np.uint16)),
        ("png", MASK[..., None] * np.uint8([0, 0, 255])),
        ("png", MASK[..., None] * np.uint8([0, 0, 0, 255])),
        ("jpg", MASK[..., None] * np.uint8([255, 255, 255])),
        ("tif", MASK.astype(np.float32)),
    ],
)
def test_a_predicted_mask_is_read_as_a_true_one(tmp_path, suffix, mask):
    assert scored(tmp_path, mask, suffix)["binary mask"]["IoU"] == 1


@pytest.mark.parametrize(
    ("suffix", "levels"),
    [
        ("png", (SOFT * 255).round().astype(np.uint8)),
        ("png", (SOFT * 255).round().astype(np.uint8)[..., None].repeat(3, 2)),
        ("png", (SOFT[..., None] * [0, 0, 0, 255] + [255, 0, 0, 0]).round().astype(np.uint8)),
        ("png", (SOFT * 65535).astype(np.uint16)),
        ("tif", SOFT.astype(np.float32)),
    ],
)
def test_a_soft_map_stays_soft(tmp_path, suffix, levels):
    report = scored(tmp_path, levels, suffix)
    assert report["soft map"] == pytest.approx(score_map(SOFT, MASK), abs=0.005)
    assert report["binary mask"]["MAE"] == 0 < report["soft map"]["MAE"]


@pytest.mark.parametrize(
    ("truth", "options"), [(LABEL_MAP, {"classes": "2"}), (~MASK, {"foreground": "black"})], ids=["classes", "black"]
)
def test_predictions_follow_the_masks_options_or_are_plain(tmp_path, truth, options):
    for prediction in (truth, MASK):
        assert scored(tmp_path, prediction, truth=truth, **options)["binary mask"]["IoU"] == 1


def test_predictions_on_the_stored_pixels_of_a_rotated_photo(tmp_path):
    data = put_pairs(tmp_path / "data", "a")
    put(data / "images/a.jpg", PHOTO, exif=rotated(6))
    for prediction in (MASK, np.rot90(MASK, -1)):
        maps = put(tmp_path / "maps/a.png", prediction).parent
        assert evaluate_predictions(maps, load_pairs(data, mask_orientation="stored"))["binary mask"]["IoU"] == 1


@pytest.mark.parametrize(
    ("suffix", "prediction", "message"),
    [
        ("png", LABEL_MAP, "reach only 2 of 255, like label maps"),
        ("png", palette_mask(LABEL_MAP, [0, 0, 0, 128, 0, 0, 0, 128, 0]), "has many values"),
        ("png", PHOTO.convert("RGBA"), "has many values"),
        ("png", ~MASK, "look inverted"),
        ("png", MASK.T, "one of them was rotated"),
        ("tif", (SOFT * 20 - 10).astype(np.float32), "holds values from -10 to 2"),
    ],
)
def test_what_is_neither_a_mask_nor_a_soft_map_is_refused(tmp_path, suffix, prediction, message):
    with pytest.raises(CamoSpaceError, match=message):
        scored(tmp_path, prediction, suffix)


def test_each_set_has_rows_beside_the_pooled_ones(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put_pairs(tmp_path / "sets/A", "1", "both")
    put(put_pairs(tmp_path / "sets/B", "1", "both") / "images/1.jpg", PHOTO)
    for name, mask in {"A/1": MASK, "A/both": MASK, "B/1": np.zeros_like(MASK)}.items():
        put(tmp_path / f"maps/{name}.png", mask)
    for data in (["sets/A", "sets/B"], ["sets"]):
        report, outcome = scores_of(tmp_path, *data, "--predictions", "maps")
        rows = [line.split() for line in outcome.out.splitlines() if "binary mask" in line]
        expected = [("A", "2", "1.000"), ("B", "2", "0.500"), ("pooled", "3", "0.667")]
        assert [(row[0], row[3], row[-1]) for row in rows] == expected
        assert report["sets"]["B"]["scores"]["binary mask"]["IoU"] == 0.5
        assert [photo["sets"] for photo in report["per_photo"]] == [["A"], ["A", "B"], ["B"]]
    assert report["sets"]["A"]["digest"] == scores_of(tmp_path, "sets/A", "--predictions", "maps")[0]["digest"]
    assert report["sets"]["A"]["digest"] != report["sets"]["B"]["digest"]


def test_a_report_is_compact_and_holds_only_the_paths_that_were_typed(tmp_path, monkeypatch):
    for split in ("train", "test"):
        put_pairs(tmp_path / split, "a", "b", "c", mask=np.zeros_like(MASK))
    for name in "ab":
        put(tmp_path / f"maps/{name}.png", MASK)
    put(tmp_path / "list.txt", "a\nb")
    monkeypatch.chdir(tmp_path)
    report, _ = scores_of(tmp_path, ".", "--predictions", "maps", "--list", "list.txt")
    text = (tmp_path / "new/report.json").read_text()
    assert tmp_path.name not in text
    assert report["settings"] == {"predictions": "maps", "data": ["."], "every": 1, "only": None, "list": "list.txt"}
    assert [json.loads(line.rstrip(",")) for line in text.splitlines()[-4:-2]] == report["per_photo"]
    assert all(value == round(value, 4) for value in report["per_photo"][0]["soft map"].values())


def test_a_missing_prediction_is_an_error(tmp_path):
    data = put_pairs(tmp_path / "data", "a", "b", "c")
    for name in "ac":
        put(tmp_path / f"maps/{name}.png", MASK)
    outcome = run("evaluate", data, "--predictions", tmp_path / "maps")
    assert outcome.code == 1 and "no prediction for 1 of 3 photos: b." in outcome.err.splitlines()[-1]
    report, _ = scores_of(tmp_path, data, "--predictions", tmp_path / "maps", "--every", 2)
    assert [photo["name"] for photo in report["per_photo"]] == ["a", "c"] and report["settings"]["every"] == 2


def test_predictions_named_as_ovcamos_scorer_reads_them(tmp_path):
    put(tmp_path / "maps/[reccoon]id1.png", MASK)
    put(tmp_path / "maps/[moth]id2.png", MASK)
    scores = scores_of(tmp_path, put_ovcamo(tmp_path / "data"), "--predictions", tmp_path / "maps")[0]["scores"]
    assert scores["names"] == {"photos": 2, "top-1": 0.5}
    halves = dict.fromkeys(("cSm", "cFw", "cMAE", "cF", "cEm", "cIoU"), 0.5)
    assert scores["soft map, named"] == pytest.approx({"photos": 2, **halves}, abs=0.005)
    assert scores["soft map"]["S"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--predictions", ".", "--preset", "fast"], "--preset does not apply with --predictions"),
        (["--task", "rag-seg", "--threshold", "7"], "threshold is 7"),
        (["--task", "rag-seg", "--labels", "frog"], "labels does not apply"),
        (["--task", "rag-seg", "--json", "."], ". exists and is not a report"),
        (["--task", "rag-seg", "--only", "unseen"], "None of the 12 pairs"),
    ],
)
def test_mistakes_get_one_line(pairs_folder, arguments, message):
    outcome = run("evaluate", pairs_folder, *arguments)
    assert outcome.code == 1 and outcome.err.splitlines()[-1].startswith("Error: ") and message in outcome.err


def test_a_pipeline_is_scored_with_its_options_and_a_cache(pairs_folder, tmp_path):
    options = ("--database", "cod", "--threshold", 0.4, "--no-mask-prompt", "--every", 6, "--cache", tmp_path / "cache")
    report, _ = scores_of(tmp_path, pairs_folder, *options)
    settings = report["settings"]
    assert (settings["task"], settings["threshold"], settings["mask_prompt"]) == ("rag-seg", 0.4, False)
    assert report["found"] == 2 and report["scores"]["binary mask"]["IoU"] > 0.5
    assert len(list((tmp_path / "cache").iterdir())) == 2
    assert scores_of(tmp_path, pairs_folder, *options)[0] == report

    pair = load_pairs(pairs_folder)[6]
    result = pipeline("rag-seg")(pair.photo, threshold=0.4, mask_prompt=False)
    assert report["per_photo"][1]["soft map"] == pytest.approx(score_map(result.probability, pair.mask), abs=1e-3)
    assert report["per_photo"][1]["binary mask"] == pytest.approx(score_map(result.mask, pair.mask), abs=1e-3)


def test_names_are_scored_among_the_classes_of_the_split(tmp_path):
    photo, mask = generate_scene(0)
    data = put_ovcamo(tmp_path)
    for name in ("id1", "id2"):
        put(data / f"test/image/{name}.jpg", photo)
        put(data / f"test/mask/{name}.png", mask)
    report = evaluate(pipeline("ovcos"), load_pairs(data, split="test"))
    # One photo under both of the two classes is named rightly exactly once.
    assert report.settings["labels"] == ("raccoon", "stick insect")
    assert report["names"] == {"top-1": 0.5, "top-5": 1}
    assert report["soft map, named"]["cSm"] == pytest.approx(report["soft map"]["S"] / 2)
    assert [(score.output, score.photos) for score in report.scores("tiny")][2] == ("names", 2)


def test_help_offers_every_option_without_the_heavy_imports():
    script = """
import contextlib, sys
from camo_space.cli import main
for command in ("segment", "evaluate"):
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
assert not {"torch", "gradio", "datasets", "faiss"} & set(sys.modules)
"""
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    for name in (OPTION_SPECS.keys() - {"points"}) | {"task", "preset", "database", "model", "prompts", "device"}:
        assert shown.count(f"  --{name.replace('_', '-')} ") == 2
