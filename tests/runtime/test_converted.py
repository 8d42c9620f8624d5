import functools
import os
import subprocess
import sys

import numpy as np
import pytest

from camo_space import CamoSpaceError
from camo_space.artifacts.catalog import Backbone
from camo_space.runtime import converted
from camo_space.runtime.converted import Converted, convert_missing
from camo_space.runtime.devices import Runtime, choose_runtime
from camo_space.runtime.networks import Network


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CAMO_SPACE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "converted"


def write_noise(path):
    path.write_bytes(os.urandom(64))


def write_half(path):
    path.write_bytes(b"half")
    raise CamoSpaceError("It broke off.")


def copies(cache):
    return [path for path in cache.iterdir() if path.suffix != ".lock"]


def test_a_file_is_made_once_with_progress(capsys):
    file = Converted("noise", write_noise, ())
    convert_missing([file, file])
    first = file.path().read_bytes()
    assert "1/1" in capsys.readouterr().err
    assert file.path().read_bytes() == first and capsys.readouterr().err == ""


@pytest.mark.parametrize("damage", [lambda whole: whole[:8] + bytes(8) + whole[16:], lambda whole: whole[:-1]])
def test_a_damaged_file_is_made_again(cache, damage):
    file = Converted("noise", write_noise, ())
    file.path().write_bytes(damaged := damage(file.path().read_bytes()))
    assert file.path().read_bytes() != damaged and copies(cache) == [file.path()]


def test_a_failed_conversion_leaves_nothing(cache):
    with pytest.raises(CamoSpaceError, match="broke off"):
        Converted("half", write_half, ()).path()
    assert copies(cache) == []


def test_a_backbone_in_a_folder_is_converted_again_when_it_changes(tmp_path):
    (weights := tmp_path / "model.safetensors").touch()
    file = Converted("noise", write_noise, (Backbone(repo=str(tmp_path)),))
    before = file.path()
    os.utime(weights, (1, 1))
    assert file.path() != before


def test_without_torch_a_missing_file_names_the_way_out(monkeypatch):
    monkeypatch.setattr(converted, "has_torch", lambda: False)
    with pytest.raises(CamoSpaceError, match=r"missing.*camo-space export"):
        Converted("noise", write_noise, ()).path()


RIVAL = """
import os, time
from camo_space.runtime.converted import Converted
print(Converted("noise", lambda path: (time.sleep(1), path.write_bytes(os.urandom(8))), ()).path().read_bytes())
"""


def test_two_processes_share_one_conversion(cache):
    runs = [subprocess.Popen([sys.executable, "-c", RIVAL], stdout=subprocess.PIPE) for _ in range(2)]
    first, second = (run.communicate()[0] for run in runs)
    assert [run.returncode for run in runs] == [0, 0] and first == second and len(copies(cache)) == 1


def perceptron(device):
    import torch

    class Perceptron(torch.nn.Sequential):
        varying = ("rows",)

        def forward(self, rows):
            return (super().forward(rows),)

        def example(self):
            return {"rows": torch.zeros(3, 4, 16)}

    torch.manual_seed(0)
    return Perceptron(torch.nn.Linear(16, 64, bias=False), torch.nn.ReLU(), torch.nn.Linear(64, 16))


def test_a_converted_network_answers_as_its_module_for_any_count():
    network = functools.partial(Network, name="perceptron", build=perceptron, int8="rows")
    quick, exact = (network(runtime=choose_runtime("cpu", exact=exact)) for exact in (False, True))
    assert quick.graph and not exact.graph
    for count in (1, 7):
        rows = np.random.default_rng(count).normal(size=(count, 4, 16))
        np.testing.assert_allclose(quick.run(rows=rows)[0], exact.run(rows=rows)[0], atol=0.02)


def test_the_runtime_of_a_device():
    assert choose_runtime("cpu:0") == Runtime("cpu", "int8")
    assert choose_runtime("cpu", exact=True) == Runtime("cpu", "fp32")
    for absent in ("cuda:99", "cpu:1", "tpu"):
        with pytest.raises(CamoSpaceError, match="not available"):
            choose_runtime(absent)
