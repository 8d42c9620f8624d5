"""A network as a function of NumPy arrays. Nothing is loaded before its first call."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from camo_space.artifacts.catalog import Backbone
from camo_space.errors import CamoSpaceError
from camo_space.imaging.scenes import Features
from camo_space.runtime.converted import Converted
from camo_space.runtime.devices import Runtime, has_torch
from camo_space.runtime.sessions import open_session

Int8 = Literal["all", "widening", "rows"]
"""Which matrix products run in int8. CLIP's MLPs hold outliers that one scale for a whole input cannot span, so there
either only the layers that do not narrow do, or each row of the input gets a scale of its own."""


@dataclass(frozen=True, kw_only=True)
class Network:
    name: str
    """Tells apart everything that changes the module: its weights, its design and its input's size."""
    runtime: Runtime
    build: Callable[[str], Any] = field(compare=False)
    """Gives the torch module on a device, and can be pickled. The module maps named tensors to a tuple of them. Its
    `example()` gives such inputs; `varying`, if it has that, names those whose first axis may have any length."""
    backbones: tuple[Backbone, ...] = ()
    int8: Int8 | None = None
    half: bool = False
    """Whether it gives features, which are kept in half precision unless the runtime is exact."""
    convertible: bool = True

    @property
    def key(self) -> str:
        return f"{self.name}/{self.runtime.precision}"

    @functools.cached_property
    def graph(self) -> Converted | None:
        """None where torch runs it."""
        if self.runtime.precision != "int8" or not self.convertible or (self.runtime.training and not self.half):
            return None
        return Converted(self.name, functools.partial(_write_graph, self.build, self.int8, self.half), self.backbones)

    def load(self) -> Any:
        return open_session(self.graph) if self.graph else self._module

    def run(self, **inputs: np.ndarray) -> Features:
        """Floats of any precision go in as float32."""
        inputs = {
            name: np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else None)
            for name, array in inputs.items()
        }
        loaded = self.load()
        if self.graph:
            # An output lies in the shared arena, which could never shrink or be reused while a scene held it.
            return tuple(output.copy() for output in loaded.run(None, inputs))
        from camo_space.runtime.eager import run_module

        return run_module(loaded, inputs, self.runtime.device, half=self.half and self.runtime.precision == "fp16")

    @functools.cached_property
    def _module(self) -> Any:
        if not has_torch():
            raise CamoSpaceError("The papers' own recipes need torch. Install camo-space in full, or use another.")
        return self.build(self.runtime.device).eval()


@dataclass(frozen=True, kw_only=True)
class ImageEncoder(Network):
    """Its module takes `pixels`: B x size x size x 3 uint8."""

    size: int
    int8: Int8 | None = "all"
    half: bool = True

    def __call__(self, pixels: np.ndarray) -> list[Features]:
        """Each photo's features, without the batch axis."""
        batches = (self.run(pixels=batch) for batch in (np.split(pixels, len(pixels)) if self.graph else [pixels]))
        return [tuple(map(np.copy, features)) for outputs in batches for features in zip(*outputs, strict=True)]


def _write_graph(build: Callable[[str], Any], int8: Int8 | None, half: bool, path: Path) -> None:
    from camo_space.runtime.conversion import write_graph

    write_graph(build("cpu").eval(), path, int8=int8, half=half)
