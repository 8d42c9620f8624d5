import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
import typer

from camo_space import CamoSpaceError, pipeline
from camo_space.artifacts.catalog import DINO_SMALL, name_backbone
from camo_space.artifacts.manifests import DatabaseManifest, PromptsManifest, SegmenterDesign, SegmenterManifest
from camo_space.clicks.vote import CUES, SIDE_CUE
from camo_space.cocus.segmenter import AdaptedSam
from camo_space.cocus.stored import tensors_of
from camo_space.hub.sources import load_artifact
from training import clicks, databases, loop, prompts, runs, segmenter

ROOT = Path(__file__).parents[2]


def train(script, *arguments):
    command = typer.Typer()
    command.command()(script.main)
    command(list(map(str, arguments)), standalone_mode=False)


@pytest.fixture(scope="module")
def data(pairs_folder, tmp_path_factory):
    """Generated pairs under COD10K's names, which give them classes."""
    folder = tmp_path_factory.mktemp("named")
    for kind in ("images", "masks"):
        (folder / kind).mkdir()
        for index, path in enumerate(sorted((pairs_folder / kind).iterdir())):
            name = ("4-Amphibian-67-Frog", "3-Flying-65-Owl")[index // 3 % 2]
            shutil.copy(path, folder / kind / f"COD10K-CAM-{name}-{index}{path.suffix}")
    return folder


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return ["--cache", tmp_path_factory.mktemp("features")]


@pytest.fixture(scope="module")
def tiny_prompts(data, tiny_clip, cache, tmp_path_factory):
    out = tmp_path_factory.mktemp("prompts") / "prompts"
    train(prompts, data, "--out", out, "--clip", tiny_clip, "--epochs", 2, *cache)
    return out


@pytest.fixture
def tiny_run(data, tiny_sam, tiny_dino, tiny_prompts, cache):
    backbones = ["--sam", tiny_sam, "--sam-size", 64, "--dino", tiny_dino, "--dino-size", 112]
    return [data, *backbones, "--prompts", tiny_prompts, *cache]


@pytest.fixture
def untouched(monkeypatch):
    """The trainable tensors that no gradient has reached."""
    names, make_optimizer = set(), loop._optimizer

    def watched(objective, schedule):
        for name, parameter in objective.named_parameters():
            names.add(name)
            parameter.register_hook(lambda gradient, name=name: names.discard(name) if gradient.any() else None)
        return make_optimizer(objective, schedule)

    monkeypatch.setattr(loop, "_optimizer", watched)
    return names


@pytest.mark.parametrize("recipe", ["cpu", "paper"])
def test_the_prompts_learn(data, tiny_clip, cache, tmp_path, untouched, recipe):
    options = ["--recipe", recipe, "--epochs", 12, "--learning-rate", 0.01]
    train(prompts, data, "--out", tmp_path / "out", "--clip", tiny_clip, *options, *cache)
    manifest = load_artifact(tmp_path / "out", PromptsManifest).manifest
    assert untouched == set()
    assert manifest.training["late loss"] < manifest.training["early loss"]
    assert manifest.seen_classes == ["owl", "frog"]
    assert (manifest.design.first_block, len(manifest.design.templates)) == ((0, 6) if recipe == "paper" else (1, 1))


@pytest.mark.parametrize("recipe", ["cpu", "paper"])
def test_the_segmenter_learns_and_runs(tiny_run, tiny_prompts, photo_path, tmp_path, untouched, recipe):
    train(segmenter, *tiny_run, "--out", tmp_path / "out", "--recipe", recipe, "--epochs", 3, "--learning-rate", 0.003)
    manifest = load_artifact(tmp_path / "out", SegmenterManifest).manifest
    # A constant added to every key cancels in the softmax, so such a bias can get exactly no gradient.
    assert {name for name in untouched if not name.endswith("k_proj.bias")} == set()
    assert manifest.training["late loss"] < manifest.training["early loss"]
    assert ("encoder adapters" in manifest.trained_parts) == (recipe == "paper")
    assert manifest.prompts_digest == load_artifact(tiny_prompts, PromptsManifest).digest and manifest.scores
    result = pipeline("ovcos", model=tmp_path / "out", prompts=tiny_prompts)(photo_path, labels="frog, yeti")
    assert result.probability.shape == (384, 512) and result.probability.std() > 0
    assert pipeline(preset="accurate", model=tmp_path / "out")(photo_path).probability.std() > 0
    with pytest.raises(CamoSpaceError, match="trained with other prompts"):
        pipeline("ovcos", model=tmp_path / "out")


def test_a_run_can_start_from_a_segmenter_with_another_dinov2(tiny_sam, tiny_dino):
    design = SegmenterDesign(sam=name_backbone(str(tiny_sam)), sam_size=64, dino=name_backbone(str(tiny_dino)))
    earlier = tensors_of(AdaptedSam(design, "cpu"))
    manifest = SegmenterManifest(design=design, calibration=segmenter.UNCALIBRATED, trained_parts=[])
    network = AdaptedSam(design.model_copy(update={"dino": DINO_SMALL}), "cpu")
    with runs.saved_draft(manifest, earlier) as draft:
        segmenter.take_over(network, str(draft))
    changed = {name for name, tensor in tensors_of(network).items() if not np.array_equal(tensor, earlier[name])}
    assert changed == {"patch_branch.project.0.weight", "patch_branch.project.0.bias"}
    assert all(parameter.requires_grad for parameter in network.parameters())


def test_the_click_vote_learns_which_cue_to_follow(monkeypatch):
    monkeypatch.setattr(clicks, "EPOCHS", 60)
    cues = torch.randn(16, CUES, 16, 16, generator=torch.Generator().manual_seed(0))
    cues[:, SIDE_CUE], wanted = 1, cues[:, 1:2] > 0
    voter = clicks.fit_voter(torch.cat([cues, torch.zeros_like(wanted), wanted], dim=1))
    assert ((voter(cues) > 0) == wanted[:, 0]).float().mean() > 0.9


def test_a_killed_run_resumes_to_the_same_weights(tiny_run, tmp_path, capsys):
    arguments = [*tiny_run, "--epochs", 6, "--no-score"]
    train(segmenter, *arguments, "--out", tmp_path / "whole")
    command = [sys.executable, "-m", "training.segmenter", *map(str, arguments), "--out", tmp_path / "killed"]
    with subprocess.Popen(command, cwd=ROOT) as run:
        while run.poll() is None and not (tmp_path / "killed.checkpoint").exists():
            time.sleep(0.02)
        run.send_signal(signal.SIGKILL)
    assert not (tmp_path / "killed").exists()
    with pytest.raises(CamoSpaceError, match="other settings"):
        train(segmenter, *arguments, "--seed", 1, "--out", tmp_path / "killed")
    train(segmenter, *arguments, "--out", tmp_path / "killed")
    assert "Resuming at step" in capsys.readouterr().out
    whole, resumed = (load_artifact(tmp_path / name, SegmenterManifest) for name in ("whole", "killed"))
    assert whole.digest == resumed.digest


@pytest.mark.parametrize("script", ["prompts", "segmenter"])
def test_two_processes_write_one_artifact(script, data, tiny_clip, tiny_run, cache, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    arguments = [data, "--clip", tiny_clip, *cache] if script == "prompts" else [*tiny_run, "--no-score"]
    command = [*launcher, f"--master-port={port}", "-m", f"training.{script}", *arguments, "--epochs", 3]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    run = subprocess.run(
        [*map(str, command), "--out", tmp_path / "out"],
        cwd=ROOT,
        env=environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert run.returncode == 0, run.stderr[-3000:]
    assert run.stderr.count("Wrote ") == 1
    assert (
        load_artifact(
            tmp_path / "out", {"prompts": PromptsManifest, "segmenter": SegmenterManifest}[script]
        ).manifest.training["processes"]
        == 2
    )


def test_train_push_and_pull_give_the_same_mask(hub, data, tiny_sam, tiny_clip, cache, photo_path, tmp_path):
    hub.sign_in("alice")
    hub.add("alice/tiny-sam", tiny_sam)
    hub.add("alice/tiny-clip", tiny_clip)
    common = [data, "--epochs", 1, *cache]
    train(prompts, *common, "--clip", "alice/tiny-clip", "--out", tmp_path / "p", "--push-to-hub", "alice/p")
    backbones = ["--sam", "alice/tiny-sam", "--sam-size", 64, "--dino", "none", "--prompts", "alice/p"]
    train(segmenter, *common, *backbones, "--no-score", "--out", tmp_path / "s", "--push-to-hub", "alice/s")
    local = pipeline("ovcos", model=tmp_path / "s", prompts=tmp_path / "p")(photo_path)
    shutil.rmtree(hub.cache / "models--alice--p")
    pulled = pipeline("ovcos", model="alice/s", prompts="alice/p")(photo_path)
    assert np.array_equal(pulled.probability, local.probability) and pulled.scores == local.scores


def test_the_database_script(pairs_folder, tmp_path):
    options = ["--every", 4, "--describe", "generated scenes", "--cache", tmp_path / "cache"]
    train(databases, pairs_folder, "--out", tmp_path / "db", *options)
    manifest = load_artifact(tmp_path / "db", DatabaseManifest).manifest
    assert (manifest.pairs, manifest.data) == (3, ["generated scenes"])
