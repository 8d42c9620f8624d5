import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import camo_space
from camo_space.artifacts.catalog import SAM_TINY
from camo_space.backbones import sam
from camo_space.runtime.devices import Runtime, normalise
from camo_space.imaging.photos import load_photo
from camo_space.imaging.views import PLAIN
from camo_space.synthetic import generate_scene


def test_our_prompting_is_the_stock_models(photo_path):
    pixels = PLAIN.render(load_photo(photo_path).working, 1024)[None]
    (features,) = sam.sam_encoder(SAM_TINY, 1024, Runtime("cpu", "fp32"))(pixels)
    logits = np.random.default_rng(0).normal(size=(256, 256)).astype(np.float32)
    prompt = sam.Prompt([(0.5, 0.25, True), (0.125, 0.75, False)], mask_logits=logits)
    ours, _ = sam.PromptedSam(SAM_TINY, "cpu", features).decode(prompt)
    stock = sam.load_sam(SAM_TINY, "cpu")(
        normalise(pixels),
        input_points=torch.tensor([[[[511.5, 255.5], [127.5, 767.5]]]]),
        input_labels=torch.tensor([[[1, 0]]]),
        input_masks=torch.from_numpy(logits)[None, None],
        multimask_output=False,
    )
    np.testing.assert_allclose(ours, stock.pred_masks[0, 0], atol=2e-3)


@pytest.mark.parametrize(("task", "module"), [("rag-seg", "ragseg"), ("cos", "cocus")])
def test_the_runtimes_agree(task, module, monkeypatch):
    photos = [generate_scene(seed)[0] for seed in (1, 2)]
    quick = camo_space.pipeline(task, device="cpu")
    monkeypatch.setattr(f"camo_space.pipelines.{module}.choose_runtime", lambda *_, **__: Runtime("cpu", "fp32"))
    exact = camo_space.pipeline(task)
    assert (quick.runtime.precision, exact.runtime.precision) == ("int8", "fp32")
    for one, other in zip(quick(photos), exact(photos), strict=True):
        assert (one.mask & other.mask).sum() / (one.mask | other.mask).sum() > 0.93


PREPARE = """
import numpy, torch
from camo_space.runtime.networks import ImageEncoder
from camo_space.runtime.devices import Runtime
class Network(torch.nn.Linear):
    def forward(self, pixels):
        return (super().forward(pixels),)
torch.manual_seed(0)
encoder = ImageEncoder("test", 8, Runtime("cpu", "int8"), lambda: Network(8, 4).eval())
print(encoder(numpy.full((1, 8, 8, 3), 200, numpy.uint8))[0][0].sum())
"""


def test_two_processes_prepare_one_whole_file(tmp_path):
    environment = os.environ | {"CAMO_SPACE_CACHE": str(tmp_path)}
    runs = [
        subprocess.Popen([sys.executable, "-c", PREPARE], env=environment, stdout=subprocess.PIPE) for _ in range(2)
    ]
    first, second = (run.communicate()[0] for run in runs)
    assert [run.returncode for run in runs] == [0, 0] and first == second
    assert [path.suffix for path in (tmp_path / "int8").iterdir() if path.suffix != ".lock"] == [".onnx"]


OFFLINE = """
import sys, camo_space
assert not {"torch", "gradio", "datasets", "faiss"} & set(sys.modules)
assert camo_space.pipeline()(sys.argv[1]).found and camo_space.pipeline("rag-seg")(sys.argv[1]).found
assert not {"open_clip", "gradio", "datasets", "faiss"} & set(sys.modules)
"""


def test_it_works_offline_quietly_and_imports_only_what_it_needs(photo_path):
    camo_space.pipeline().load()
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    run = subprocess.run([sys.executable, "-c", OFFLINE, photo_path], env=environment, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
