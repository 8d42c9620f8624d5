"""Training COCUS's adapted SAM, and calibrating its `found`."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.functional import adaptive_avg_pool2d, binary_cross_entropy_with_logits
from torch.utils.data import DataLoader

from camo_space.artifacts.catalog import DINO_SMALL, SAM_LARGE, SAM_TINY
from camo_space.artifacts.licenses import join_terms
from camo_space.artifacts.manifests import Calibration, PromptsManifest, SegmenterDesign, SegmenterManifest
from camo_space.artifacts.storage import Artifact
from camo_space.authoring.selfcheck import scenes_of
from camo_space.authoring.training.loop import Schedule, fit
from camo_space.authoring.training.runs import Recipe, Run, Split, Tensors, apart_from, checked, saved_draft
from camo_space.authoring.training.samples import Batch, SegmenterSample, SegmenterSamples, features_file, target_of
from camo_space.authoring.training.views import empty_views, object_views
from camo_space.backbones.dino import dino_encoder
from camo_space.backbones.modules.dino import PatchFeatures
from camo_space.backbones.modules.sam import load_sam
from camo_space.backbones.sam import FAST_SIZE, sam_encoder
from camo_space.cocus.modules.adapters import Located
from camo_space.cocus.modules.decoder import Decoded
from camo_space.cocus.modules.losses import edge_loss, mask_loss
from camo_space.cocus.modules.segmenter import AdaptedSam, enlarge
from camo_space.cocus.naming import Namer
from camo_space.concurrency import batches
from camo_space.data.pairs import PairSet
from camo_space.errors import CamoSpaceError
from camo_space.evaluation.calibration import evidence_sample, fit_calibration
from camo_space.evaluation.metrics import s_measure
from camo_space.evaluation.scoring import evaluate
from camo_space.imaging.views import WHOLE, View
from camo_space.labels import DEFAULT_VOCABULARY
from camo_space.pipelines.cos import CosPipeline
from camo_space.runtime.eager import restore, tensors_of
from camo_space.runtime.networks import ImageEncoder

# So that `cos` can run the same weights without CLIP.
CONDITIONS_DROPPED = 0.5
BRANCH_LOSS = 0.5
PRESENCE_LOSS = 0.1
# Chosen on cod-val and on a real camera's frames.
MISS_COST = 2.0
UNCALIBRATED = Calibration(midpoint=0.0, slope=1.0)
VALIDATION_BATCH = 4
DINO_READER = "patch_branch.project.0."


@dataclass(frozen=True, kw_only=True)
class Plan:
    design: SegmenterDesign
    views: int
    schedule: Schedule


PLANS = {
    "cpu": Plan(
        design=SegmenterDesign(sam=SAM_TINY, sam_size=FAST_SIZE, dino=DINO_SMALL, dino_size=FAST_SIZE),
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
        ),
    ),
    # Section 4.1.3. A photo and its mirror image are two samples, so ten epochs are the paper's twenty.
    "paper": Plan(
        design=SegmenterDesign(sam=SAM_LARGE, sam_size=1024, dino=None, encoder_adapters=True),
        views=2,
        schedule=Schedule(optimizer="adamw", learning_rate=2e-4, batch=2, epochs=10, validations=10),
    ),
}


def train_segmenter(
    split: Split,
    run: Run,
    *,
    recipe: Recipe = "cpu",
    prompts: Artifact[PromptsManifest] | None = None,
    start_from: Artifact[SegmenterManifest] | None = None,
    extras: Sequence[PairSet] = (),
    views: int | None = None,
    close_view: bool = True,
    **switches: Any,
) -> tuple[SegmenterManifest, Tensors]:
    """Not yet calibrated. `switches` are fields of `SegmenterDesign`; the rest are `start_from`'s, or the recipe's.

    `prompts` make the conditions, `views` counts those of each training pair, and `extras` give one view each.
    """
    plan = PLANS[recipe]
    design = checked(SegmenterDesign, **dict(start_from.manifest.design if start_from else plan.design) | switches)
    if start_from and run.epochs == 0:
        if design != start_from.manifest.design or (design.condition_width and not prompts):
            raise CamoSpaceError(f"With no training, {start_from.source} keeps its design. Leave out what changes it.")
        return start_from.manifest, start_from.tensors
    runtime, views = run.runtime(exact=plan.design.encoder_adapters), plan.views if views is None else views
    namer = Namer(prompts, runtime) if prompts else None
    design = design.model_copy(
        update={
            "encoder_adapters": plan.design.encoder_adapters,
            "condition_width": namer.clip.facts.width if namer else None,
            "multi_way": design.multi_way and namer is not None,
            "close_view": close_view and design.dino is not None and views > 2,
        }
    )
    # Loaded before the seed is set, so that the first weights do not depend on what was loaded earlier.
    load_sam(design.sam, runtime.device)
    torch.manual_seed(run.seed)
    network = AdaptedSam(design, runtime.device)
    if start_from:
        take_over(network, start_from)

    encoders = {"sam": sam_encoder(design.sam, design.sam_size, runtime)}
    if design.dino:
        encoders["dino"] = dino_encoder(design.dino, design.dino_size, runtime)
    collector = Collector(design, encoders, split.training.vocabulary or DEFAULT_VOCABULARY, run)
    samples, extras = [], [apart_from(more, split.validation) for more in extras]
    with run.accelerator.main_process_first():
        if run.epochs != 0:
            samples = collector.of(split.training, "Encoding", namer, views, empties=not design.encoder_adapters)
            samples += [sample for more in extras for sample in collector.of(more, "Encoding extra pairs")]
        checks = collector.dataset(collector.of(split.validation, "Encoding validation", namer))

    objective, sources = Objective(network), [source for source in (start_from, prompts) if source]
    summary = fit(
        objective,
        collector.dataset(samples),
        lambda: objective.mean_s_measure(checks),
        run,
        schedule=plan.schedule,
        sets=[split.training, split.validation, *extras],
        settings=(design, runtime.precision, [source.digest for source in sources]),
        measure="S",
    )
    counts = {"photos": sum(map(len, [split.training, *extras])), "samples": len(samples)}
    manifest = SegmenterManifest(
        design=design,
        prompts_digest=prompts.digest if prompts else None,
        calibration=UNCALIBRATED,
        trained_parts=network.trained_parts(),
        data=start_from.manifest.data if start_from else [],
        license=join_terms(*(source.manifest.license for source in sources)),
        training={"recipe": recipe, **counts, "continued from an earlier run": bool(start_from), **summary},
    )
    return manifest, tensors_of(network)


def calibrated_and_scored(
    manifest: SegmenterManifest, tensors: Tensors, split: Split, run: Run, *, miss_cost: float = MISS_COST
) -> SegmenterManifest:
    """On the validation pairs, as the task cos runs it. A missed object is worth `miss_cost` false alarms."""
    store = None if manifest.design.encoder_adapters else run.store
    with saved_draft(manifest, tensors) as draft:
        scenes = scenes_of(split.validation, store, "Calibrating", run.progress)
        sample = evidence_sample(scenes, CosPipeline("fast", draft, run.runtime()).evidence)
    curve = fit_calibration(*sample, manifest.calibration, miss_cost=miss_cost)
    manifest = manifest.model_copy(update={"calibration": curve})
    with saved_draft(manifest, tensors) as draft:
        find = CosPipeline("fast", draft, run.runtime())
        report = evaluate(find, split.validation, store=store, progress=run.progress)
    return manifest.model_copy(update={"scores": report.scores(split.name)})


def take_over(network: AdaptedSam, earlier: Artifact[SegmenterManifest]) -> None:
    """Start from another segmenter's weights, but for the one layer that reads a DINOv2 that has changed."""
    tensors, fresh = dict(earlier.tensors), tensors_of(network)
    if tensors.keys() != fresh.keys():
        raise CamoSpaceError(
            f"{earlier.source} has other parts than this run: {', '.join(earlier.manifest.trained_parts)}. "
            "Give the recipe and the switches that it was trained with."
        )
    if earlier.manifest.design.dino != network.design.dino:
        tensors |= {name: tensor for name, tensor in fresh.items() if name.startswith(DINO_READER)}
    restore(network, tensors, earlier.source)
    network.requires_grad_(True)


@dataclass(frozen=True)
class Collector:
    """Lists samples, and encodes those that the store lacks. An adapted encoder must see pixels at every step."""

    design: SegmenterDesign
    encoders: dict[str, ImageEncoder]
    vocabulary: Sequence[str]
    run: Run

    def of(
        self, pairs: PairSet, stage: str, namer: Namer | None = None, views: int = 1, *, empties: bool = False
    ) -> list[SegmenterSample]:
        samples, store = [], None if self.design.encoder_adapters else self.run.store
        for pair, (scene, mask) in zip(pairs, scenes_of(pairs, store, stage, self.run.progress), strict=True):
            # As in the paper, CLIP sees the photo itself whatever the augmentation.
            conditions = namer.conditions(scene, self.vocabulary) if namer else None
            objects = object_views(mask, scene.photo.digest, views)
            chosen: list[tuple[View, View, np.ndarray | None]] = [(view, view, conditions) for view in objects]
            if empties:
                # The photo's conditions describe an animal that its empty crop does not hold.
                chosen += [(view, view, None) for view in empty_views(mask, scene.photo.digest)]
            if self.design.close_view:
                # As in use: DINOv2 sees the whole photo, and SAM a crop of it.
                chosen += [(View(flip=view.flip), view, conditions) for view in objects if view.crop != WHOLE]
            for dino_view, sam_view, own_conditions in chosen:
                seen, side = {"dino": dino_view, "sam": sam_view}, self.design.sam_size // 2
                cached = {
                    name: (features_file(scene, encoder, seen[name]), target_of(mask, seen[name], side))
                    for name, encoder in self.encoders.items()
                    if store
                }
                samples.append(SegmenterSample(pair, seen, own_conditions, cached))
        return samples

    def dataset(self, samples: Sequence[SegmenterSample]) -> SegmenterSamples:
        sizes = {name: encoder.size for name, encoder in self.encoders.items()}
        return SegmenterSamples(samples, sizes, self.design.condition_width)


class Objective(nn.Module):
    def __init__(self, network: AdaptedSam) -> None:
        super().__init__()
        self.network = network

    def predict(self, batch: Batch, conditions: torch.Tensor | None) -> tuple[Decoded, Located | None]:
        network, design = self.network, self.network.design
        taps, maps = (
            [tensor.float() for key, tensor in batch.items() if key.startswith(name)] for name in ("dino/", "sam/")
        )
        if design.encoder_adapters:
            maps = list(network.adapted_maps(batch["sam pixels"]))
            if design.dino:
                taps = PatchFeatures(design.dino, design.dino_size, network.device)(batch["dino pixels"])
        located = network.patch_branch(taps) if network.patch_branch else None
        return network(maps, located.features if located else None, batch["window"], conditions), located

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
            coarse_target = adaptive_avg_pool2d(batch["dino target"], located.coarse.shape[-1])
            loss = loss + BRANCH_LOSS * mask_loss(located.coarse, coarse_target)
            loss = loss + PRESENCE_LOSS * binary_cross_entropy_with_logits(located.presence, present)
        return loss

    def mean_s_measure(self, samples: SegmenterSamples) -> float:
        scores, keys = list[float](), ((index, 0) for index in range(len(samples)))
        for items in DataLoader(samples, batch_sampler=batches(keys, VALIDATION_BATCH)):
            batch = {name: tensor.to(self.network.device) for name, tensor in items.items()}
            truths = items["sam target"][:, 0].numpy() > 0.5
            logits = enlarge(self.predict(batch, batch.get("conditions"))[0].mask, truths.shape[-1])
            scores += map(s_measure, logits[:, 0].sigmoid().cpu().numpy(), truths)
        return fmean(scores)
