"""Trained modules to an artifact's tensors and back."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from camo_space.artifacts.catalog import Backbone
from camo_space.artifacts.storage import Artifact
from camo_space.errors import CamoSpaceError


def tensors_of(module: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.detach().half().cpu().contiguous().numpy() for name, tensor in module.named_parameters()}


def check_backbones(artifact: Artifact[Any], backbones: Iterable[Backbone | None]) -> None:
    """Someone else's artifact may name Hub repos, but no folder of this machine."""
    for backbone in backbones:
        if backbone and artifact.from_hub and Path(backbone.repo).exists():
            raise CamoSpaceError(
                f"{artifact.source} names the folder {backbone.repo!r} as a backbone; expected a Hub repo."
            )


def restore(module: nn.Module, tensors: Mapping[str, np.ndarray], source: str) -> None:
    """Load the weights and freeze them, refusing by name any that are missing, extra or misshapen."""
    parameters = dict(module.named_parameters())
    for name in sorted(parameters.keys() | tensors.keys()):
        expected, came = (tuple(side[name].shape) if name in side else "nothing" for side in (parameters, tensors))
        if expected != came:
            raise CamoSpaceError(
                f"{source} does not match its own config.json: "
                f"for {name!r:.80}, {expected} was expected and {came} came."
            )
    module.eval().requires_grad_(False)
    for name, parameter in parameters.items():
        parameter.copy_(torch.tensor(tensors[name]))
