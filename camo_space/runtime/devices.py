"""Where and how precisely networks run."""

import ctypes
import importlib.util
import platform
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from camo_space.errors import CamoSpaceError


@dataclass(frozen=True)
class Runtime:
    device: str
    precision: Literal["int8", "fp16", "fp32"]
    """Of the encoders. The small networks that read their features always run in fp32."""
    training: bool = False
    """Whether those small networks are drafts, which torch runs because they are not worth converting."""

    @property
    def batch(self) -> int:
        """Photos per pass. One photo already fills a CPU."""
        return 8 if self.device.startswith("cuda") else 1


def choose_runtime(device: "str | Runtime | None" = None, *, exact: bool = False) -> Runtime:
    """int8 on a CPU and half precision on CUDA, unless `exact` asks for plain fp32. A `Runtime` is taken as it is."""
    if isinstance(device, Runtime):
        return device
    name = "" if device is None else str(device)
    present = ["cpu"] if name in ("cpu", "cpu:0") else [*_accelerators(), "cpu"]
    name = name or present[0]
    if name not in present and name.removesuffix(":0") not in present:
        raise CamoSpaceError(f"The device {name!r} is not available here. Choose from: {', '.join(present)}.")
    if name.startswith("cuda"):
        return Runtime(name, "fp32" if exact else "fp16")
    name = name.removesuffix(":0")
    return Runtime(name, "fp32" if exact or name == "mps" else "int8")


def has_torch() -> bool:
    return importlib.util.find_spec("torch") is not None


def _accelerators() -> list[str]:
    """Importing torch takes seconds, so it is asked only where it is loaded already or there may be a GPU."""
    if not has_torch() or not ("torch" in sys.modules or _may_have_a_gpu()):
        return []
    import torch

    if torch.cuda.is_available():
        return ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    return ["mps"] if torch.backends.mps.is_available() else []


def _may_have_a_gpu() -> bool:
    """Apple silicon, or a driver of NVIDIA's or AMD's."""
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return Path("/dev/kfd").exists()
    return True
