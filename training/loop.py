"""The training loop of both networks: seeded, resumable, on any number of processes under accelerate."""

import copy
import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list
from torch import nn
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from camo_space.errors import CamoSpaceError

# A kill loses at most this much work.
SAVE_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class Schedule:
    optimizer: Literal["adamw", "sgd"]
    learning_rate: float
    batch: int
    """Over all processes."""
    epochs: float
    warm_up: float = 0.0
    """As a share of the steps. Cosine decay follows it."""
    weight_decay: float = 0.01
    clip_norm: float | None = None
    averaged: float = 0.0
    """Validation sees a moving average of the weights over about this share of the steps; 0 for none."""
    validations: int = 4

    def steps(self, samples: int) -> int:
        return max(1, round(self.epochs * samples / self.batch))


@dataclass(frozen=True)
class Outcome:
    step: int
    score: float
    losses: list[float]
    processes: int

    def summary(self, measure: str) -> dict[str, str | int | float | bool]:
        """For the artifact's manifest."""
        span = max(1, len(self.losses) // 5)
        first, last = (round(float(np.mean(part)), 4) for part in (self.losses[:span], self.losses[-span:]))
        return {
            "steps": len(self.losses),
            "processes": self.processes,
            "chosen step": self.step,
            "early loss": first,
            "late loss": last,
            measure: round(self.score, 4),
        }


def fit(
    objective: nn.Module,
    samples: "Dataset[Any]",
    count: int,
    validate: Callable[[Any], float],
    *,
    schedule: Schedule,
    seed: int,
    accelerator: Accelerator,
    checkpoint: Path,
    settings: str,
) -> Outcome:
    """Train `objective`, whose forward gives a batch's loss, and leave it with the weights that validated best.

    `samples` is indexed by (sample, step). `settings` describes the run, so that only the same one resumes.
    """
    optimizer, steps = _optimizer(objective, schedule), schedule.steps(count)
    state: dict[str, Any] = {
        "settings": settings,
        "step": 0,
        "losses": [],
        "best": None,
        "best_step": 0,
        "score": -math.inf,
    }
    state["average"] = copy.deepcopy(objective.state_dict())
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location=accelerator.device, weights_only=True)
        if state["settings"] != settings:
            raise CamoSpaceError(
                f"{checkpoint} belongs to a run with other settings or data. Delete it, or change --out."
            )
        objective.load_state_dict(state["weights"])
        optimizer.load_state_dict(state["optimizer"])
        accelerator.print(f"Resuming at step {state['step']} of {steps}")
    model, optimizer = accelerator.prepare(objective, optimizer)
    batches = itertools.islice(_batches(count, schedule.batch, seed, accelerator), state["step"], steps)
    loader = DataLoader(samples, batch_sampler=batches, num_workers=4 if accelerator.device.type == "cuda" else 0)
    checks = {round(steps * (index + 1) / schedule.validations) for index in range(schedule.validations)}
    saved, quiet = time.monotonic(), not accelerator.is_main_process
    for batch in tqdm(loader, "Training", total=steps, initial=state["step"], disable=quiet, mininterval=5):
        step = state["step"]
        torch.manual_seed(int(np.random.default_rng([seed, step, accelerator.process_index]).integers(2**31)))
        for group in optimizer.param_groups:
            group["lr"] = schedule.learning_rate * _pace(step / steps, 1 / steps, schedule.warm_up)
        model.train()
        loss = model({name: tensor.to(accelerator.device) for name, tensor in batch.items()})
        accelerator.backward(loss)
        if schedule.clip_norm:
            accelerator.clip_grad_norm_(model.parameters(), schedule.clip_norm)
        optimizer.step()
        optimizer.zero_grad()
        for name, tensor in objective.state_dict().items():
            state["average"][name].lerp_(tensor, 1 / max(1.0, min(step + 1, schedule.averaged * steps)))
        state["step"] += 1
        state["losses"].append(loss.item())
        if accelerator.is_main_process:
            if step + 1 in checks:
                _check(objective, validate, state)
            if step + 1 in checks or time.monotonic() - saved > SAVE_SECONDS:
                _save(state | {"weights": objective.state_dict(), "optimizer": optimizer.state_dict()}, checkpoint)
                saved = time.monotonic()
    if accelerator.is_main_process:
        objective.load_state_dict(state["best"])
    return broadcast_object_list(
        [Outcome(state["best_step"], state["score"], state["losses"], accelerator.num_processes)]
    )[0]


def _optimizer(objective: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    if schedule.optimizer == "sgd":
        return torch.optim.SGD(objective.parameters(), schedule.learning_rate, 0.9, weight_decay=schedule.weight_decay)
    return torch.optim.AdamW(
        objective.parameters(), schedule.learning_rate, weight_decay=schedule.weight_decay, fused=True
    )


def _pace(progress: float, stride: float, warm_up: float) -> float:
    ramp = min(1.0, (progress + stride) / warm_up) if warm_up else 1.0
    return ramp * (1 + math.cos(math.pi * progress)) / 2


def _batches(count: int, batch: int, seed: int, accelerator: Accelerator) -> Iterator[list[tuple[int, int]]]:
    """This process's share of each step's samples. The order depends on the seed alone."""
    share = math.ceil(batch / accelerator.num_processes)
    order = (
        int(index) for epoch in itertools.count() for index in np.random.default_rng([seed, epoch]).permutation(count)
    )
    for step in itertools.count():
        indices = list(itertools.islice(order, share * accelerator.num_processes))
        yield [(index, step) for index in indices[accelerator.process_index :: accelerator.num_processes]]


def _check(objective: nn.Module, validate: Callable[[Any], float], state: dict[str, Any]) -> None:
    live = copy.deepcopy(objective.state_dict())
    objective.load_state_dict(state["average"])
    with torch.no_grad():
        score = validate(objective.eval())
    objective.load_state_dict(live)
    tqdm.write(f"Step {state['step']}: loss {np.mean(state['losses'][-50:]):.4f}, validation {score:.4f}")
    if not math.isfinite(score):
        raise CamoSpaceError(f"Training diverged by step {state['step']}. Lower the learning rate.")
    if score >= state["score"]:
        state.update(best=copy.deepcopy(state["average"]), best_step=state["step"], score=score)


def _save(state: dict[str, Any], checkpoint: Path) -> None:
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    partial = checkpoint.with_name(f"{checkpoint.name}.partial")
    torch.save(state, partial)
    partial.replace(checkpoint)
