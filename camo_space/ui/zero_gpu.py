"""ZeroGPU: a GPU that is lent for one call at a time, out of the visitor's daily quota.

It runs only the `accurate` preset's encoders. The rest of that preset is light, and runs on the CPU from their passes.
"""

import dataclasses
import logging
import mmap
import os
from collections.abc import Hashable
from typing import Any

import cv2
import gradio as gr

from camo_space.errors import CamoSpaceError
from camo_space.hub.backbones import fetch
from camo_space.imaging.photos import Photo
from camo_space.imaging.scenes import Features, Scene
from camo_space.pipelines import pipeline

# What a visitor must have left of their quota; only the time really used is charged.
GPU_SECONDS = 10
QUOTA_GONE = "Your GPU time for today is used up, or this page's is."
GPU_FAILED = "The GPU was busy, or failed."

logger = logging.getLogger(__name__)


def on_zero_gpu() -> bool:
    """As the package `spaces` reads it."""
    return os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")


class ZeroGpu:
    """Make it on the main thread, before the page is launched and before anything asks torch about CUDA."""

    def __init__(self) -> None:
        import spaces
        import torch
        from threadpoolctl import threadpool_limits

        # The server forks for a GPU call while it works for others, and no pool of threads survives that.
        torch.set_num_threads(1)
        cv2.setNumThreads(0)
        threadpool_limits(1, "blas")

        self._find, on_cpu = (pipeline("cos", preset="accurate", device=device) for device in ("cuda", "cpu"))
        self._find.load()
        self._cpu_keys = {gpu.key: cpu.key for gpu, cpu in zip(self._find.networks, on_cpu.networks, strict=True)}
        # At launch `spaces` deletes each weights file that is no longer mapped, but the CPU converts from these.
        self._kept_weights = []
        for backbone in {backbone for network in self._find.networks for backbone in network.backbones}:
            for path in fetch(backbone).glob("*.safetensors"):
                with path.open("rb") as file:
                    self._kept_weights.append(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        self._passes = spaces.GPU(duration=GPU_SECONDS)(self._passes_in_worker)

    def encode(self, scene: Scene) -> None:
        """One GPU call, which adds to the scene what the CPU's `accurate` would take seconds for."""
        try:
            # The encoders need no more of a large photo than its working copy.
            passes = self._passes(dataclasses.replace(scene.photo, original=b""))
        except Exception as error:  # Besides its own errors, `spaces` lets those of its HTTP client through.
            logger.warning("A GPU call failed: %r", error)
            gone = isinstance(error, gr.Error) and "quota" in error.title
            raise CamoSpaceError(QUOTA_GONE if gone else GPU_FAILED) from error
        # What the scene holds stays, so that no earlier answer changes.
        scene.remember(passes | scene.contents())

    def _passes_in_worker(self, photo: Photo) -> dict[Hashable, Features]:
        """Under the keys of the CPU's networks. Each of a scene's keys starts with its network's."""
        passes: dict[Any, Features] = self._find.encode(photo).contents()
        return {(self._cpu_keys[key], *rest): features for (key, *rest), features in passes.items()}
