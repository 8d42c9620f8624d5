"""Train CLIP's prompts on seen classes: `python -m training.prompts DATA --out DIR`."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated

import numpy as np
import torch
import typer
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import Dataset

from camo_space.artifacts.catalog import SIGLIP, name_backbone
from camo_space.artifacts.manifests import PromptDesign, PromptsManifest, Score
from camo_space.backbones.clip import load_clip
from camo_space.runtime.networks import ImageEncoder
from camo_space.runtime.devices import choose_runtime, normalise
from camo_space.cocus.naming import EMBEDDINGS, close_view, combine, encode_names
from camo_space.cocus.prompt_learner import PROMPTED_SENTENCE, PromptLearner, TextStem, VisionStem
from camo_space.cocus.stored import tensors_of
from camo_space.console import DATA_OPTIONS, Data, Values, with_options
from camo_space.evaluation import PairSet
from camo_space.imaging.crops import box_around
from camo_space.imaging.scenes import FeatureStore, Scene
from camo_space.imaging.views import PLAIN, View
from camo_space.labels import OVCAMO_SEEN, READY_LISTS, split_labels
from training import runs
from training.loop import Schedule, fit

Batch = dict[str, torch.Tensor]

# The CPU recipe prompts the last blocks alone, so that the others' output can be cached.
CPU_DEPTH = 3
PAPER_DEPTH = 9
# A hundred photos overfit, so the CPU recipe also holds each image embedding near the stock one, by this weight.
ANCHOR = 15.0
# Section 3.3's sentence and its variants.
PAPER_TEMPLATES = [
    form.replace("WORD", word)
    for word in ("camouflaged", "concealed")
    for form in (
        "A photo of the WORD {}.",
        "A photo of the {} WORD in the background.",
        "A photo of the {} WORD to blend in with its surroundings.",
    )
]
SCHEDULES = {
    runs.Recipe.CPU: Schedule(
        optimizer="adamw", learning_rate=1e-3, batch=16, epochs=3, warm_up=0.1, clip_norm=1.0, validations=3
    ),
    # Section 4.1.3, with MaPLe's epoch of warm-up.
    runs.Recipe.PAPER: Schedule(
        optimizer="sgd", learning_rate=0.0035, batch=8, epochs=10, warm_up=0.1, weight_decay=5e-4, validations=10
    ),
}
# Stored beside the ready lists, so that an object which is none of them still has a better name to lose to.
OTHER_THINGS = split_labels(
    "rock, leaf, tree, flower, coral, mushroom, car, building, furniture, food, toy, tool, sheep, horse, cow, mouse"
)


class PromptSamples(Dataset[Batch]):
    """A random view of a photo, with the all-one or the true mask, half the time each."""

    def __init__(
        self, pairs: PairSet, classes: Sequence[str], encoder: ImageEncoder, store: FeatureStore | None, seed: int
    ) -> None:
        self.pairs, self.classes, self.encoder, self.store, self.seed = pairs, classes, encoder, store, seed

    def __getitem__(self, key: tuple[int, int]) -> Batch:
        pair, random = self.pairs[key[0]], np.random.default_rng([self.seed, *key])
        if self.store:
            view = close_view(pair.mask, pair.photo.size) if pair.mask.any() and random.random() < 0.5 else PLAIN
            item = {"stem": torch.from_numpy(Scene(pair.photo, self.store).features(self.encoder, view)[0])}
        else:
            view = View(box_around(*random.uniform(0, 1, 2), *random.uniform(0.6, 1, 2)), bool(random.random() < 0.5))
            item = {
                "pixels": normalise(view.render(pair.photo.working, self.encoder.size)[None], self.encoder.statistics)[
                    0
                ]
            }
        alpha = torch.tensor(view.coverage(pair.mask, self.encoder.size))
        label = torch.tensor(self.classes.index(pair.label or ""))
        return item | {"alpha": alpha if random.random() < 0.5 else torch.ones_like(alpha), "class": label}


class Objective(nn.Module):
    def __init__(self, learner: PromptLearner, names: TextStem, anchor: float = 0.0) -> None:
        super().__init__()
        self.learner, self.names, self.anchor = learner, names, anchor
        # In a tuple, so that it is no submodule and is not trained.
        self.stock = (learner.untrained(),)

    def logits(self, embeddings: torch.Tensor) -> torch.Tensor:
        return self.learner.clip.logit_scale * embeddings @ self.learner.encode_text(self.names).T

    def forward(self, batch: Batch) -> torch.Tensor:
        learner = self.learner
        stem = (
            batch["stem"].float()
            if "stem" in batch
            else VisionStem(learner.clip, learner.design.first_block)(batch["pixels"])[0]
        )
        embeddings = learner.encode_image(stem, batch["alpha"])
        loss = cross_entropy(self.logits(embeddings), batch["class"])
        if not self.anchor:
            return loss
        with torch.no_grad():
            anchors = self.stock[0].encode_image(stem, batch["alpha"])
        return loss + self.anchor * (1 - (embeddings * anchors).sum(dim=1)).mean()


@dataclasses.dataclass(frozen=True)
class Checks:
    """Validation photos as `ovcos` names them by default, with their true masks."""

    whole: torch.Tensor
    close: torch.Tensor
    alpha: torch.Tensor
    classes: torch.Tensor

    @classmethod
    def of(cls, pairs: PairSet, classes: Sequence[str], encoder: ImageEncoder, store: FeatureStore | None) -> "Checks":
        rows = []
        for scene, mask in runs.scenes_of(pairs, store, "Encoding validation"):
            view = close_view(mask, scene.photo.size) if mask.any() else PLAIN
            rows.append(
                (scene.features(encoder)[0], scene.features(encoder, view)[0], view.coverage(mask, encoder.size))
            )
        whole, close, alpha = (torch.tensor(np.stack(column)) for column in zip(*rows, strict=True))
        return cls(whole, close, alpha, torch.tensor([classes.index(label or "") for label in pairs.labels]))

    @torch.no_grad()
    def scores(self, objective: Objective) -> dict[str, float]:
        learner, embeddings = objective.learner, []
        for parts in zip(*(tensor.split(8) for tensor in (self.whole, self.close, self.alpha)), strict=True):
            whole, close, alpha = (part.to(learner.clip.device).float() for part in parts)
            embeddings.append(combine(learner.encode_image(whole), learner.encode_image(close, alpha)))
        logits = objective.logits(torch.cat(embeddings)).cpu()
        top = float((logits.argmax(dim=1) == self.classes).float().mean())
        return {"top-1": round(top, 4), "cross-entropy": round(float(cross_entropy(logits, self.classes)), 4)}


@with_options(data_options=DATA_OPTIONS)
def main(
    data: Data,
    *,
    out: runs.Out,
    recipe: runs.Recipe = runs.Recipe.CPU,
    validation: runs.Validation = None,
    clip: Annotated[str, typer.Option(help="An open_clip ViT: a Hub repo or a folder.")] = SIGLIP.repo,
    depth: Annotated[int | None, typer.Option(help="Blocks that take prompts. Default: the recipe's.", min=1)] = None,
    epochs: runs.Epochs = None,
    learning_rate: float | None = None,
    seed: int = 0,
    cache: runs.Cache = None,
    describe: runs.Describe = None,
    license: runs.License = runs.DEFAULT_LICENSE,
    push_to_hub: runs.PushToHub = None,
    data_options: Values,
) -> None:
    """Train the prompts on the pairs of OVCamo's seen classes. Run the same command again to resume."""
    accelerator, destination = runs.accelerator(), runs.Destination(out, push_to_hub, license)
    destination.check("prompts", clip)
    pairs, check_pairs = runs.training_and_validation(data, validation, data_options, only_seen=True)
    paper, device, backbone = (
        recipe is runs.Recipe.PAPER,
        choose_runtime(str(accelerator.device)).device,
        name_backbone(clip),
    )
    model = load_clip(backbone, device)
    depth = min(depth or (PAPER_DEPTH if paper else CPU_DEPTH), model.depth)
    design = PromptDesign(
        clip=backbone,
        depth=depth,
        first_block=0 if paper else model.depth - depth,
        pool_bias=not paper and model.vision.has_pool,
        templates=PAPER_TEMPLATES if paper else [PROMPTED_SENTENCE],
    )
    torch.manual_seed(seed)
    learner = PromptLearner(design, model).to(device)
    encoder, store = (
        learner.stem_encoder(choose_runtime(device, exact=paper)),
        None if paper else runs.feature_store(cache),
    )
    classes, schedule = OVCAMO_SEEN, runs.adjusted(SCHEDULES[recipe], epochs, learning_rate)
    objective = Objective(learner, learner.text_stem(classes), 0 if paper else ANCHOR)
    learner.start_from(
        objective.names, torch.from_numpy(Scene(pairs[0].photo, store).features(encoder)[0])[None].to(device).float()
    )
    checks = Checks.of(check_pairs, classes, encoder, store)

    def merit(trained: Objective) -> float:
        # Top-1 on a few dozen photos moves in steps, so the cross-entropy breaks its ties.
        scores = checks.scores(trained)
        return scores["top-1"] - 0.01 * scores["cross-entropy"]

    outcome = fit(
        objective,
        PromptSamples(pairs, classes, encoder, store, seed),
        len(pairs),
        merit,
        schedule=schedule,
        seed=seed,
        accelerator=accelerator,
        checkpoint=destination.checkpoint,
        settings=runs.describe_run([pairs, check_pairs], design, schedule, seed),
    )
    if not accelerator.is_main_process:
        return
    stock = Objective(learner.untrained(), objective.names)
    name = f"{runs.validation_name(validation)}, seen classes, true masks"
    vocabulary = list(dict.fromkeys(label for names in (*READY_LISTS.values(), OTHER_THINGS) for label in names))
    manifest = PromptsManifest(
        design=design,
        seen_classes=[label for label in classes if label in pairs.labels],
        vocabulary=vocabulary,
        trained_parts=["deep text prompts", "injectors", "alpha convolution", *["pool bias"] * design.pool_bias],
        data=describe or [],
        training={"recipe": recipe.value, "photos": len(pairs), "seed": seed} | outcome.summary("validation merit"),
        scores=[
            Score(data=name, photos=len(check_pairs), output=output, metrics=checks.scores(scored))
            for output, scored in (("names", objective), ("names, without the prompts", stock))
        ],
    )
    tensors = tensors_of(learner) | {EMBEDDINGS: encode_names(learner, vocabulary).half().numpy()}
    destination.deliver(manifest, tensors, None)


if __name__ == "__main__":
    runs.run(main)
