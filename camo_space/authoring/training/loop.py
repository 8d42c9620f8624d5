"""The training loop of every network: seeded, resumable, on any number of processes under accelerate."""

import copy
import hashlib
import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, Literal

import numpy as np
import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader
from transformers.optimization import get_cosine_schedule_with_warmup

from camo_space.authoring.training.runs import Run
from camo_space.authoring.training.samples import Key, Samples
from camo_space.data.pairs import PairSet
from camo_space.errors import CamoSpaceError
from camo_space.progress import tell

Summary = dict[str, str | int | float | bool]

# A kill loses at most this much work.
SAVE_SECONDS = 60
CUDA_WORKERS = 4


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

    def adjusted(self, run: Run) -> "Schedule":
        given: dict[str, Any] = {"epochs": run.epochs, "learning_rate": run.learning_rate}
        return replace(self, **{name: value for name, value in given.items() if value is not None})

    def steps(self, samples: int) -> int:
        return max(1, round(self.epochs * samples / self.batch)) if self.epochs else 0


def fit(
    objective: nn.Module,
    samples: Samples,
    validate: Callable[[], float] | None,
    run: Run,
    *,
    schedule: Schedule,
    sets: Sequence[PairSet],
    settings: object,
    measure: str = "score",
) -> Summary:
    """Train `objective`, whose forward gives a batch's loss, and leave it with the weights that validated best.

    Without `validate` it keeps the last ones. Only a run with the same `sets` and `settings` resumes. Returns what a
    card says of the run, where `measure` names the score.
    """
    schedule, accelerator = schedule.adjusted(run), run.accelerator
    steps = schedule.steps(len(samples))
    # The trained tensors alone: a copy of the objective would copy the frozen backbones that it refers to.
    weights = nn.ParameterList(objective.parameters())
    average = AveragedModel(weights, multi_avg_fn=get_ema_multi_avg_fn(1 - 1 / max(1, schedule.averaged * steps)))
    optimizer = _optimizer(objective, schedule)
    pace = get_cosine_schedule_with_warmup(optimizer, round(schedule.warm_up * steps), steps)
    parts = {"weights": weights, "average": average, "optimizer": optimizer, "pace": pace}
    state: dict[str, Any] = {"losses": [], "best": None, "best_step": 0, "score": -math.inf}
    data = [[(pair.digest, pair.label) for pair in pairs] for pairs in sets]
    description = repr((data, len(samples), settings, schedule, run.seed))
    if saved := run.checkpoint.resume(hashlib.sha256(description.encode()).hexdigest()):
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        state = {name: saved[name] for name in state}
        tell(f"Resuming at step {len(state['losses'])} of {steps}")
    losses = state["losses"]

    def check() -> None:
        if validate is None:
            return
        live = copy.deepcopy(weights.state_dict())
        weights.load_state_dict(average.module.state_dict())
        objective.eval()
        with torch.no_grad():
            score = _finite(validate(), len(losses))
        weights.load_state_dict(live)
        recent = f", loss {fmean(losses[-50:]):.4f}" if losses else ""
        tell(f"Step {len(losses)}: validation {measure} {score:.4f}{recent}")
        if score >= state["score"]:
            state.update(best=copy.deepcopy(average.module.state_dict()), best_step=len(losses), score=score)

    model, optimizer = accelerator.prepare(objective, optimizer)
    batches = itertools.islice(_batches(len(samples), schedule.batch, run), len(losses), steps)
    workers = CUDA_WORKERS if accelerator.device.type == "cuda" else 0
    checks = {round(steps * (index + 1) / schedule.validations) for index in range(schedule.validations)}
    saved_at = time.monotonic()
    for step, batch in enumerate(DataLoader(samples, batch_sampler=batches, num_workers=workers), len(losses)):
        torch.manual_seed(int(np.random.default_rng([run.seed, step, accelerator.process_index]).integers(2**31)))
        loss = model.train()({name: tensor.to(accelerator.device) for name, tensor in batch.items()})
        losses.append(_finite(loss.item(), step))
        accelerator.backward(loss)
        if schedule.clip_norm:
            accelerator.clip_grad_norm_(model.parameters(), schedule.clip_norm)
        optimizer.step()
        optimizer.zero_grad()
        pace.step()
        average.update_parameters(weights)
        if not accelerator.is_main_process:
            continue
        if run.progress:
            run.progress("Training", step + 1, steps)
        if step + 1 in checks:
            check()
        if step + 1 in checks or time.monotonic() - saved_at > SAVE_SECONDS:
            run.checkpoint.save(state | {name: part.state_dict() for name, part in parts.items()})
            saved_at = time.monotonic()
    accelerator.wait_for_everyone()
    if not accelerator.is_main_process:
        return {}
    if not steps:
        check()
    weights.load_state_dict(state["best"] or average.module.state_dict())
    span = max(1, steps // 5)
    ends = {"early loss": losses[:span], "late loss": losses[-span:]}
    return {
        "seed": run.seed,
        "steps": steps,
        "processes": accelerator.num_processes,
        **{name: round(fmean(part), 4) for name, part in ends.items() if part},
        **({"chosen step": state["best_step"], f"validation {measure}": round(state["score"], 4)} if validate else {}),
    }


def _optimizer(objective: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    if schedule.optimizer == "sgd":
        return torch.optim.SGD(objective.parameters(), schedule.learning_rate, 0.9, weight_decay=schedule.weight_decay)
    return torch.optim.AdamW(
        objective.parameters(), schedule.learning_rate, weight_decay=schedule.weight_decay, fused=True
    )


def _batches(count: int, batch: int, run: Run) -> Iterator[list[Key]]:
    """This process's share of each step's samples. The order depends on the seed alone."""
    own, processes = run.accelerator.process_index, run.accelerator.num_processes
    epochs = (np.random.default_rng([run.seed, epoch]).permutation(count).tolist() for epoch in itertools.count())
    order = itertools.chain.from_iterable(epochs)
    for step in itertools.count():
        indices = list(itertools.islice(order, math.ceil(batch / processes) * processes))
        yield [(index, step) for index in indices[own::processes]]


def _finite(value: float, step: int) -> float:
    if not math.isfinite(value):
        raise CamoSpaceError(f"Training diverged by step {step}. Lower the learning rate.")
    return value
