import json
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from camo_space import CamoSpaceError, pipeline
from camo_space.artifacts.manifests import SegmenterManifest
from camo_space.artifacts.storage import save_artifact
from camo_space.evaluation import evaluate, load_pairs
from camo_space.hub.bundled import BUNDLED
from camo_space.hub.sources import load_artifact
from camo_space.options import PRESETS
from camo_space.pipelines import presets
from camo_space.pipelines.steps import Draft, blended
from camo_space.runtime.devices import Runtime
from camo_space.runtime.networks import ImageEncoder
from camo_space.synthetic import generate_scene


def iou(mask, truth):
    return (mask & truth).sum() / (mask | truth).sum()


@pytest.fixture(scope="module")
def finds():
    return {task: pipeline(task) for task in ("cos", "rag-seg", "ovcos")}


@pytest.fixture(scope="module")
def known(finds):
    """A scene that every task has encoded, and its true mask."""
    photo, truth = generate_scene(1)
    scene = finds["ovcos"].encode(photo)
    finds["rag-seg"].encode(scene)
    return scene, truth


@pytest.fixture
def passes(monkeypatch):
    """The name of each encoder that runs."""
    names, encode = [], ImageEncoder.__call__
    monkeypatch.setattr(ImageEncoder, "__call__", lambda self, pixels: names.append(self.name) or encode(self, pixels))
    return names


@pytest.mark.parametrize("task", ["cos", "rag-seg", "ovcos"])
def test_each_task_finds_the_creature_the_same_every_time(finds, known, task):
    scene, truth = known
    result = finds[task](scene)
    assert result.found and result.confidence >= 0.5 and iou(result.mask, truth) > 0.7
    assert np.array_equal(finds[task](scene.photo.working).probability, result.probability)
    assert np.array_equal(pickle.loads(pickle.dumps(result)).mask, result.mask)


@pytest.mark.parametrize("task", ["cos", "rag-seg"])
def test_accurate_looks_again(known, task, passes):
    scene, truth = known
    find, scene = pipeline(task, preset="accurate"), pickle.loads(pickle.dumps(scene))
    find.encode(scene)
    # A database keeps its feature space.
    assert len(passes) >= 2 and any("dinov2-base" in name for name in passes) == (task == "cos")
    passes.clear()
    assert iou(find(scene).mask, truth) > 0.75 and find(scene, points=[(20, 20, True)]).mask[20, 20]
    assert passes == []


def test_a_segmenter_that_saw_nothing_leaves_the_other_s_map_alone():
    seen, blank = Draft(np.full((2, 2), 0.8, np.float32), 0.99), Draft(np.zeros((2, 2), np.float32), 0.03)
    for mean in (blended([seen, blank]), blended([blank, seen])):
        assert mean.soft_map == pytest.approx(0.776, abs=1e-3) and mean.confidence == pytest.approx(0.51)


def test_the_paper_preset(known, passes):
    scene, truth = known
    find = pipeline("rag-seg", preset="paper")
    result = find(scene.photo)
    assert find.runtime.precision == "fp32" and "sam2.1-hiera-large" in passes[-1]
    assert result.stages.coarse_map.shape == (56, 56)
    assert (result.mask & truth).sum() > 0.5 * result.mask.sum() > 0


def test_the_default_task_and_the_forms_of_a_photo(finds, photo_path):
    assert (pipeline().task, pipeline(database="sod").task) == ("cos", "rag-seg")
    image = Image.open(photo_path)
    first, *others = finds["cos"]([str(photo_path), photo_path.read_bytes(), image, np.asarray(image)])
    assert first.found and all(np.array_equal(other.mask, first.mask) for other in others)


def test_two_creatures_are_two_named_objects(finds):
    photo, _ = generate_scene(3, objects=2, camouflage=0.1)
    result = finds["ovcos"](photo, labels="frog; moth")
    assert len(result.objects) == 2
    assert result.objects[0].scores != result.objects[1].scores
    assert set(result.scores) == {"frog", "moth"} and sum(result.scores.values()) == pytest.approx(1)
    assert result.label == max(result.scores, key=result.scores.get)


@pytest.mark.parametrize("task", ["cos", "rag-seg", "ovcos"])
def test_flat_frames_are_empty(finds, task):
    dark = np.random.default_rng(0).integers(0, 12, (480, 640, 3), np.uint8)
    for result in finds[task]([dark, Image.new("RGB", (300, 200), "olive"), Image.new("RGB", (1, 1))]):
        assert not result.found and not result.mask.any() and result.objects == () and result.confidence < 0.5


def test_a_plainly_empty_photo_skips_sam(finds, passes):
    result = finds["cos"](generate_scene(5, objects=0)[0])
    assert not result.found and result.probability.any()
    assert not any("sam" in name for name in passes)


def test_a_segmenter_that_0_2_0_calibrated_for_its_recheck_finds_as_much(finds, tmp_path):
    earlier = shutil.copytree(BUNDLED / "sam-fast", tmp_path / "earlier")
    config = {
        key: value for key, value in json.loads((earlier / "config.json").read_text()).items() if "sha" not in key
    }
    config["design"]["rechecks"], config["format_version"] = True, 1
    config["calibration"] |= {"midpoint": 3.2028, "slope": 0.6703}
    (earlier / "config.json").write_text(json.dumps(config))
    find = pipeline(model=earlier)
    # What the same weights get when they are calibrated for one look, at the same cost of a miss.
    assert find.members[0][0].model.manifest.calibration.midpoint == pytest.approx(1.46, abs=0.1)
    assert np.array_equal(find(photo := generate_scene(1)[0]).mask, finds["cos"](photo).mask)


def changed(folder, tensors=None, **changes):
    stock = load_artifact("sam-fast", SegmenterManifest)
    design = stock.manifest.design.model_copy(update=changes.pop("design", {}))
    return save_artifact(
        folder, stock.manifest.model_copy(update={"design": design, **changes}), tensors or stock.tensors
    )


def test_the_fingerprint_follows_a_segmenter_s_design_but_not_its_description(finds, tmp_path):
    assert pipeline(model=changed(tmp_path / "described", data=["Moths"])).fingerprint == finds["cos"].fingerprint
    redesigned = changed(tmp_path / "redesigned", design={"close_view": False})
    assert pipeline(model=redesigned).fingerprint != finds["cos"].fingerprint


def test_other_weights_of_one_design_get_graphs_of_their_own(finds, tmp_path):
    tensors = dict(finds["cos"].members[0][0].model.tensors)
    del tensors["decoder.tokens"]
    # With the bundled segmenter's graphs it would load, and answer as that one does.
    with pytest.raises(CamoSpaceError, match=r"decoder\.tokens"):
        pipeline(model=changed(tmp_path / "other", tensors))


def test_prompts_that_do_not_match_a_segmenter_name_but_do_not_guide(finds, known, tmp_path):
    result = pipeline("ovcos", model=changed(tmp_path / "other", prompts_digest="0" * 64))(known[0])
    assert result.label and np.array_equal(result.probability, finds["cos"](known[0]).probability)
    assert not np.array_equal(result.probability, finds["ovcos"](known[0]).probability)


@pytest.mark.parametrize("task", ["ovcos", "rag-seg"])
def test_torch_and_the_converted_networks_agree(finds, known, task):
    exact, clicks = pipeline(task, device=Runtime("cpu", "fp32")), [(20, 20, True)]
    one, other = (find(known[0], points=clicks) for find in (finds[task], exact))
    assert not any(network.graph for network in exact.all_networks) and iou(one.mask, other.mask) > 0.93


WITHOUT_TORCH = """
import sys, camo_space
for task in ("cos", "rag-seg", "ovcos"):
    names = {"labels": "a beetle of some kind, piano"} if task == "ovcos" else {}
    assert camo_space.pipeline(task, device="cpu")(sys.argv[1], points=[(20, 20, True)], **names).mask[20, 20]
print(sorted({"torch", "transformers", "open_clip", "gradio", "datasets", "faiss", "scipy"} & set(sys.modules)))
"""


def test_it_works_offline_quietly_and_imports_no_torch(finds, photo_path):
    for find in finds.values():
        find.warm_up()
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    run = subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH, photo_path], env=environment, capture_output=True, text=True
    )
    assert (run.stdout, run.stderr) == ("[]\n", "")


def test_the_results_of_a_list_of_paths_hold_no_pixels_but_can_be_drawn(finds, photo_path):
    (listed,), alone = finds["cos"]([photo_path]), finds["cos"](photo_path)
    assert len(pickle.dumps(listed.photo)) < 2000 and listed.overlay() == alone.overlay()


def test_every_preset_that_is_offered_is_defined():
    assert tuple(presets.PRESETS) == PRESETS


def test_a_panorama(finds, known):
    result = finds["cos"](known[0].photo.working.resize((6000, 300)))
    assert (
        result.mask.shape == (300, 6000)
        and iou(result.mask, np.asarray(Image.fromarray(known[1]).resize((6000, 300)))) > 0.6
    )


@pytest.mark.parametrize(
    "options",
    [
        {"threshold": 0.8},
        {"threshold": 0.1},
        {"prototypes": 128},
        {"scoring": "nearest"},
        {"scoring": "nearest", "top_k": 9, "similarity": "l2"},
        {"positive_points": 0},
        {"negative_points": 1},
        {"positive_threshold": 0.97},
        {"negative_threshold": 0.001},
        {"mask_prompt": False},
    ],
    ids=str,
)
def test_each_option_acts_and_encodes_nothing(finds, known, passes, options):
    find, scene = finds["rag-seg"], pickle.loads(pickle.dumps(known[0]))
    assert not np.array_equal(find(scene, **options).probability, find(scene).probability)
    assert passes == []


def test_the_query_size_sets_the_grid(finds, known):
    assert finds["rag-seg"](known[0].photo, query_size=224).stages.coarse_map.shape == (16, 16)


def test_a_new_vocabulary_repeats_no_whole_photo_pass(finds, known, passes):
    scene = known[0]
    assert finds["ovcos"](scene, labels=["\u86d9", "piano"]).label in ("\u86d9", "piano")
    # At most the close view, if the new name moved the mask.
    assert len(passes) <= 1 and all("SigLIP" in name for name in passes)


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("cos", {"threshold": 0.4}, "does not apply to the task cos"),
        ("cos", {"labels": ["frog"]}, "use ovcos"),
        ("rag-seg", {"treshold": 0.4}, "Did you mean threshold"),
        ("rag-seg", {"threshold": 40}, "from 0 to 1"),
        ("rag-seg", {"threshold": float("nan")}, "from 0 to 1"),
        ("rag-seg", {"positive_points": 2.5}, "whole number"),
        ("rag-seg", {"prototypes": 1000}, "offers 128, 256"),
        ("rag-seg", {"top_k": 3}, "scoring='nearest'"),
        ("rag-seg", {"similarity": "dot"}, "ip, cosine, l2"),
        ("rag-seg", {"query_size": 450}, "multiple of 14"),
        ("rag-seg", {"positive_points": 0, "positive_threshold": 0.9}, "positive_points above 0"),
        ("rag-seg", {"mask_prompt": "no"}, "True or False"),
        ("rag-seg", {"points": (1, 2, True)}, "a list such as"),
        ("ovcos", {"labels": []}, "No names"),
    ],
)
def test_a_wrong_option_is_refused_before_the_photo_is_read(finds, task, options, message):
    with pytest.raises(CamoSpaceError, match=message):
        finds[task]("missing.jpg", **options)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task": "ragseg"}, "cos, ovcos, rag-seg"),
        ({"preset": "best"}, "fast, accurate, paper"),
        ({"preset": "paper"}, "training recipe"),
        ({"task": "cos", "database": "cod"}, "use rag-seg"),
        ({"prompts": "clip-prompts"}, "use ovcos"),
        ({"model": "cod"}, "kind 'segmenter'"),
        ({"device": "tpu"}, "not available"),
    ],
)
def test_a_wrong_setting_is_refused(settings, message):
    with pytest.raises(CamoSpaceError, match=message):
        pipeline(**settings)


@pytest.mark.parametrize("task", ["cos", "rag-seg"])
def test_clicks_change_only_their_own_region(finds, known, passes, task):
    find, scene = finds[task], known[0]
    before = find(scene).mask
    inside = np.argwhere(before)
    row, column = inside[len(inside) // 2]
    added = find(scene, points=[(20, 20, True)]).mask
    assert added[20, 20] and added[before].all() and (added & ~before).mean() < 0.1
    removed = find(scene, points=[(column, row, False)]).mask
    assert not removed[row, column] and not removed[~before].any()
    assert not find(scene, points=[(20, 20, True), (20, 20, False)]).mask[20, 20]
    assert np.array_equal(find(scene, points=[(-5, 10, True), (10, 9999, True)]).mask, before)
    assert passes == []


def test_a_click_finds_what_an_empty_result_missed(finds):
    result = finds["cos"](generate_scene(5, objects=0)[0], points=[(200, 150, True)])
    assert result.found and result.mask[150, 200] and result.mask.mean() < 0.25


@pytest.mark.parametrize(("task", "least"), [("cos", 0.835), ("rag-seg", 0.825)])
def test_accuracy_on_real_photos(finds, shared_data, task, least):
    # These 21 photos are harder than the whole set. The floors are 0.01 under what they score.
    pairs = load_pairs(shared_data / "cod-val")
    assert evaluate(finds[task], pairs.select(range(0, len(pairs), 15)))["soft map"]["S"] > least


def test_naming_real_photos(finds, shared_data):
    scene = finds["ovcos"].encode(shared_data / "gallery" / "seahorse.jpg")
    for naming in ("close-view", "alpha", "crop", "whole"):
        result = finds["ovcos"](scene, naming=naming)
        assert (result.label, result.label_fits) == ("seahorse", True)
    assert finds["ovcos"](scene, labels="piano, bicycle").label_fits is False


def test_a_click_on_a_speck_far_from_a_large_object_makes_an_object(finds, known, monkeypatch):
    soft_map = np.zeros((640, 640), np.float32)
    soft_map[200:600, 200:600] = soft_map[20:30, 20:30] = 1
    monkeypatch.setattr(finds["cos"].corrector, "correct", lambda *_: soft_map)
    assert len(finds["cos"](known[0], points=[(20, 15, True)]).objects) == 2
