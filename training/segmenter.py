"""Train COCUS's adapted SAM: `python -m training.segmenter DATA --out DIR`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Annotated

import torch
import typer
from torch import nn
from torch.nn.functional import adaptive_avg_pool2d, binary_cross_entropy_with_logits
from torch.utils.data import default_collate

from camo_space.artifacts.catalog import DINO_SMALL, SAM_LARGE, SAM_TINY, Backbone, name_backbone
from camo_space.artifacts.manifests import Calibration, PromptsManifest, Score, SegmenterDesign, SegmenterManifest
from camo_space.backbones.dino import dino_encoder, load_dino
from camo_space.runtime.devices import choose_runtime
from camo_space.backbones.sam import FAST_SIZE, load_sam, sam_encoder
from camo_space.cocus.adapters import Located
from camo_space.cocus.decoder import Decoded
from camo_space.cocus.losses import edge_loss, mask_loss
from camo_space.cocus.naming import load_namer
from camo_space.cocus.segmenter import AdaptedSam, enlarge
from camo_space.cocus.stored import restore, tensors_of
from camo_space.console import DATA_OPTIONS, Data, Values, read_pairs, with_options
from camo_space.evaluation import PairSet, evaluate
from camo_space.evaluation.calibration import evidence_sample, fit_calibration
from camo_space.evaluation.metrics import s_measure
from camo_space.hub.sources import load_artifact
from camo_space.imaging.scenes import FeatureStore
from camo_space.labels import DEFAULT_VOCABULARY
from camo_space.pipelines.cos import CosPipeline
from camo_space.progress import progress_bar
from training import runs
from training.loop import Schedule, fit
from training.segmenter_data import Encoders, Sample, SegmenterSamples, collect

Batch = dict[str, torch.Tensor]

# So that `cos` can run the same weights without CLIP.
CONDITIONS_DROPPED = 0.5
BRANCH_LOSS = 0.5
PRESENCE_LOSS = 0.1
# Chosen on cod-val for sam-fast, where a higher cost finds no more.
MISS_COST = 1.25
UNCALIBRATED = Calibration(midpoint=0.0, slope=1.0)
VALIDATION_BATCH = 4
DINO_READER = "patch_branch.project.0."


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    sam: Backbone
    sam_size: int
    dino: Backbone | None
    encoder_adapters: bool
    views: int
    schedule: Schedule


PLANS = {
    runs.Recipe.CPU: Plan(
        sam=SAM_TINY,
        sam_size=FAST_SIZE,
        dino=DINO_SMALL,
        encoder_adapters=False,
        views=4,
        schedule=Schedule(
            optimizer="adamw",
            learning_rate=5e-4,
            batch=4,
            epochs=3.5,
            warm_up=0.03,
            weight_decay=0.05,
            clip_norm=1.0,
            averaged=0.1,
            validations=4,
        ),
    ),
    # Section 4.1.3. A photo and its mirror image are two samples, so ten epochs are the paper's twenty.
    runs.Recipe.PAPER: Plan(
        sam=SAM_LARGE,
        sam_size=1024,
        dino=None,
        encoder_adapters=True,
        views=2,
        schedule=Schedule(optimizer="adamw", learning_rate=2e-4, batch=2, epochs=10, validations=10),
    ),
}


class Objective(nn.Module):
    def __init__(self, network: AdaptedSam) -> None:
        super().__init__()
        self.network = network

    def predict(self, batch: Batch, conditions: torch.Tensor | None) -> tuple[Decoded, Located | None]:
        network, design = self.network, self.network.design
        taps, maps = (
            [tensor.float() for key, tensor in batch.items() if key.startswith(name)] for name in ("dino/", "sam/")
        )
        if network.encoder_adapters:
            device = network.device
            maps = list(network.encoder_adapters(load_sam(design.sam, device), batch["sam pixels"]))
            taps = list(load_dino(design.dino, device)(batch["dino pixels"])) if design.dino else []
        located = network.locate(taps)
        return network(maps, located, conditions, batch["window"]), located

    def forward(self, batch: Batch) -> torch.Tensor:
        target, conditions = batch["sam target"], batch.get("conditions")
        if conditions is not None:
            conditions = conditions * (torch.rand(len(target), 1, 1, device=target.device) > CONDITIONS_DROPPED)
        decoded, located = self.predict(batch, conditions)
        present, side = (target.flatten(1).amax(dim=1) > 0.5).float(), target.shape[-1]
        loss = mask_loss(enlarge(decoded.mask, side), target)
        loss = loss + PRESENCE_LOSS * binary_cross_entropy_with_logits(decoded.object_score, present)
        if decoded.edge is not None:
            loss = loss + edge_loss(enlarge(decoded.edge, side), target)
        if located:
            loss = loss + BRANCH_LOSS * mask_loss(
                located.coarse, adaptive_avg_pool2d(batch["dino target"], located.coarse.shape[-1])
            )
            loss = loss + PRESENCE_LOSS * binary_cross_entropy_with_logits(located.presence, present)
        return loss


def mean_s_measure(objective: Objective, samples: Sequence[Sample], encoders: Encoders) -> float:
    dataset, device, scores = (
        SegmenterSamples(samples, encoders, objective.network.design.condition_width),
        next(objective.parameters()).device,
        [],
    )
    for indices in torch.arange(len(samples)).split(VALIDATION_BATCH):
        items = default_collate([dataset[index, 0] for index in indices.tolist()])
        batch = {name: tensor.to(device) for name, tensor in items.items()}
        maps = enlarge(objective.predict(batch, batch.get("conditions"))[0].mask, encoders.target_size).sigmoid().cpu()
        scores += [
            s_measure(soft[0].numpy(), truth[0].numpy() > 0.5)
            for soft, truth in zip(maps, items["sam target"], strict=True)
        ]
    return fmean(scores)


def take_over(network: AdaptedSam, source: str) -> None:
    """Start from another segmenter's weights, but for the one layer that reads a DINOv2 that has changed."""
    earlier = load_artifact(source, SegmenterManifest)
    tensors = dict(earlier.tensors)
    if earlier.manifest.design.dino != network.design.dino:
        tensors |= {name: fresh for name, fresh in tensors_of(network).items() if name.startswith(DINO_READER)}
    restore(network, tensors, source)
    network.requires_grad_(True)


def calibrated(
    manifest: SegmenterManifest, draft: Path, pairs: PairSet, store: FeatureStore | None, device: str, miss_cost: float
) -> SegmenterManifest:
    sample = evidence_sample(runs.scenes_of(pairs, store, "Calibrating"), CosPipeline("fast", draft, device).evidence)
    return manifest.model_copy(update={"calibration": fit_calibration(*sample, UNCALIBRATED, miss_cost=miss_cost)})


@with_options(data_options=DATA_OPTIONS)
def main(
    data: Data,
    *,
    out: runs.Out,
    recipe: runs.Recipe = runs.Recipe.CPU,
    validation: runs.Validation = None,
    extra: Annotated[
        list[str] | None, typer.Option(help="More pairs, such as salient objects: one view of each.")
    ] = None,
    only_seen: Annotated[bool, typer.Option(help="Train and validate on OVCamo's seen classes alone.")] = False,
    prompts: Annotated[str, typer.Option(help="The CLIP prompts that make the conditions.")] = "clip-prompts",
    sam: Annotated[str | None, typer.Option(help="A SAM 2 checkpoint for transformers.")] = None,
    sam_size: Annotated[int | None, typer.Option(help="SAM's input in pixels, a multiple of 32.")] = None,
    dino: Annotated[str | None, typer.Option(help="A DINOv2 checkpoint to fuse in, or 'none'.")] = None,
    dino_size: int = FAST_SIZE,
    conditions: bool = True,
    multi_way: bool = True,
    edge: bool = True,
    close_view: Annotated[
        bool, typer.Option(help="Also learn from SAM's view of a crop beside DINOv2's of all.")
    ] = True,
    start_from: Annotated[
        str | None, typer.Option(help="A segmenter with the same parts, to train further. Its DINOv2 may differ.")
    ] = None,
    views: Annotated[int | None, typer.Option(help="The photo, its mirror image, then crops.", min=1)] = None,
    epochs: runs.Epochs = None,
    learning_rate: float | None = None,
    seed: int = 0,
    score: Annotated[bool, typer.Option(help="Calibrate `found` and score the card on the validation pairs.")] = True,
    miss_cost: Annotated[
        float, typer.Option(help="How many false alarms a missed object is worth.", min=0.1)
    ] = MISS_COST,
    cache: runs.Cache = None,
    describe: runs.Describe = None,
    license: runs.License = runs.DEFAULT_LICENSE,
    push_to_hub: runs.PushToHub = None,
    data_options: Values,
) -> None:
    """Train the adapted SAM. Run the same command again to resume."""
    accelerator, plan, destination = runs.accelerator(), PLANS[recipe], runs.Destination(out, push_to_hub, license)
    destination.check("segmenter", sam, dino)
    pairs, checks = runs.training_and_validation(data, validation, data_options, only_seen=only_seen)
    extras = [read_pairs([source], {}) for source in extra or ()]
    runtime = choose_runtime(str(accelerator.device), exact=recipe is runs.Recipe.PAPER)
    device = runtime.device
    store = None if plan.encoder_adapters else runs.feature_store(cache)
    namer = load_namer(load_artifact(prompts, PromptsManifest), runtime) if conditions else None
    patches, views = plan.dino if dino is None else None if dino == "none" else name_backbone(dino), views or plan.views
    design = runs.designed(
        SegmenterDesign,
        sam=name_backbone(sam) if sam else plan.sam,
        sam_size=sam_size or plan.sam_size,
        dino=patches,
        dino_size=dino_size,
        encoder_adapters=plan.encoder_adapters,
        condition_width=namer.learner.clip.width if namer else None,
        multi_way=multi_way and conditions,
        edge=edge,
        close_view=close_view and patches is not None and views > 2,
        rechecks=patches is not None,
    )
    by_name = {"sam": sam_encoder(design.sam, design.sam_size, runtime)}
    if design.dino:
        by_name["dino"] = dino_encoder(design.dino, design.dino_size, runtime)
    encoders = Encoders(by_name, store, design.sam_size if store is None else design.sam_size // 2)
    vocabulary = pairs.vocabulary or DEFAULT_VOCABULARY
    with accelerator.main_process_first():
        samples = collect(
            pairs,
            encoders,
            namer,
            vocabulary,
            stage="Encoding",
            views=views,
            empties=store is not None,
            close_views=design.close_view,
        )
        for more in extras:
            samples += collect(more, encoders, None, vocabulary, stage="Encoding extra pairs")
        check_samples = collect(checks, encoders, namer, vocabulary, stage="Encoding validation")
    schedule = runs.adjusted(plan.schedule, epochs, learning_rate)
    torch.manual_seed(seed)
    objective = Objective(AdaptedSam(design, device))
    if start_from:
        take_over(objective.network, start_from)
    outcome = fit(
        objective,
        SegmenterSamples(samples, encoders, design.condition_width),
        len(samples),
        lambda model: mean_s_measure(model, check_samples, encoders),
        schedule=schedule,
        seed=seed,
        accelerator=accelerator,
        checkpoint=destination.checkpoint,
        settings=runs.describe_run(
            [pairs, checks, *extras], design, schedule, len(samples), seed, start_from, namer and namer.digest
        ),
    )
    if not accelerator.is_main_process:
        return
    manifest = SegmenterManifest(
        design=design,
        prompts_digest=namer.digest if namer else None,
        calibration=UNCALIBRATED,
        trained_parts=objective.network.trained_parts(),
        data=describe or [],
        training={
            "recipe": recipe.value,
            "photos": sum(map(len, [pairs, *extras])),
            "samples": len(samples),
            "seed": seed,
        }
        | {"continued from an earlier run": bool(start_from)}
        | outcome.summary("validation S"),
    )

    def measured(draft: Path) -> list[Score]:
        with progress_bar() as progress:
            report = evaluate(CosPipeline("fast", draft, device), checks, store=store, progress=progress)
        return report.scores(runs.validation_name(validation))

    tensors = tensors_of(objective.network)
    if score:
        with runs.saved_draft(manifest, tensors) as draft:
            manifest = calibrated(manifest, draft, checks, store, device, miss_cost)
    destination.deliver(manifest, tensors, measured if score else None)


if __name__ == "__main__":
    runs.run(main)
