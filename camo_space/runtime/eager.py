"""Running a module through torch, and moving its weights to and from an artifact's tensors."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn

from camo_space.errors import CamoSpaceError
from camo_space.imaging.scenes import Features


def run_module(module: nn.Module, inputs: Mapping[str, np.ndarray], device: str, *, half: bool) -> Features:
    tensors = {name: torch.tensor(array, device=device) for name, array in inputs.items()}
    with torch.no_grad(), torch.autocast("cuda", torch.float16, enabled=half):
        outputs = module(**tensors)
    return tuple((output.half() if half else output).cpu().numpy() for output in outputs)


def tensors_of(module: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.detach().half().cpu().contiguous().numpy() for name, tensor in module.named_parameters()}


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
