"""Where and how precisely an encoder runs. Each network is written once, as a torch module."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import torch
from torch import nn

from camo_space.backbones.quantized import int8_session
from camo_space.errors import CamoSpaceError
from camo_space.imaging.scenes import Features

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
Statistics = tuple[tuple[float, ...], tuple[float, ...]]


@dataclass(frozen=True)
class Runtime:
    device: str
    precision: Literal["int8", "fp16", "fp32"]

    @property
    def batch(self) -> int:
        """Photos per pass. One photo already fills a CPU."""
        return 8 if self.device.startswith("cuda") else 1


def choose_runtime(device: str | None = None, *, exact: bool = False) -> Runtime:
    """int8 on a CPU and half precision on CUDA, unless `exact` asks for plain fp32."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    available = [name for name, is_present in present.items() if is_present]
    device = available[0] if device is None else str(device)
    kind, _, index = device.partition(":")
    if kind != "cuda" and index == "0":
        device, index = kind, ""
    if kind not in available or (index and not (index.isdecimal() and int(index) < torch.cuda.device_count())):
        raise CamoSpaceError(f"The device {device!r} is not available here. Choose from: {', '.join(available)}.")
    if exact or kind == "mps":
        return Runtime(device, "fp32")
    return Runtime(device, "fp16" if kind == "cuda" else "int8")


def normalise(pixels: np.ndarray, statistics: Statistics = IMAGENET) -> torch.Tensor:
    """B x H x W x 3 uint8 to the B x 3 x H x W floats that a network takes."""
    mean, deviation = (torch.tensor(values).view(3, 1, 1) for values in statistics)
    channels_first = torch.from_numpy(pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C"))
    return channels_first.div_(255).sub_(mean).div_(deviation)


@dataclass(frozen=True)
class ImageEncoder:
    """A network at one input size on one runtime. Nothing is loaded before the first pass."""

    name: str
    size: int
    runtime: Runtime
    network: Callable[[], nn.Module] = field(compare=False)
    """Gives the module, on the runtime's device. It maps pixels to a tuple of batch-first tensors."""
    statistics: Statistics = IMAGENET
    outliers: bool = False
    """Whether the MLPs' hidden values have outliers that int8 cannot hold, as CLIP's do."""

    @property
    def key(self) -> str:
        return f"{self.name}/{self.size}/{self.runtime.precision}"

    def load(self) -> None:
        if self.runtime.precision == "int8":
            int8_session(self.key, self.network, self.size, self.outliers)
        else:
            self.network()

    def __call__(self, pixels: np.ndarray) -> list[Features]:
        inputs = normalise(pixels, self.statistics)
        if self.runtime.precision == "int8":
            session = int8_session(self.key, self.network, self.size, self.outliers)
            passes = (session.run(None, {"pixels": photo[None].numpy()}) for photo in inputs)
            # torch converts to half precision with vector instructions; NumPy does not.
            return [tuple(torch.from_numpy(output[0]).half().numpy() for output in outputs) for outputs in passes]
        network, half = self.network(), self.runtime.precision == "fp16"
        with torch.no_grad(), torch.autocast(self.runtime.device.partition(":")[0], torch.float16, enabled=half):
            outputs = network(inputs.to(self.runtime.device))
        arrays = [(output.half() if half else output).cpu().numpy() for output in outputs]
        return [tuple(array[index].copy() for array in arrays) for index in range(len(pixels))]
