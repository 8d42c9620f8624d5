"""Train COCUS's adapted SAM: `python -m training.segmenter DATA --out DIR`."""

from typing import Annotated

import typer

from camo_space.artifacts.catalog import name_backbone
from camo_space.artifacts.licenses import join_terms
from camo_space.artifacts.manifests import PromptsManifest, SegmenterManifest
from camo_space.authoring.training.runs import Recipe
from camo_space.authoring.training.segmenter import MISS_COST, calibrated_and_scored, train_segmenter
from camo_space.console import DATA_OPTIONS, Data, Values, read_pairs, with_options
from camo_space.hub.sources import load_artifact, unambiguous
from camo_space.pipelines.cos import trusted
from training import runs


@with_options(run_options=runs.RUN_OPTIONS, data_options=DATA_OPTIONS)
def main(
    data: Data,
    *,
    out: runs.Out,
    recipe: Recipe = "cpu",
    validation: runs.Validation = None,
    extra: Annotated[
        list[str] | None, typer.Option(help="More pairs, such as salient objects: one view of each.")
    ] = None,
    only_seen: Annotated[bool, typer.Option(help="Train and validate on OVCamo's seen classes alone.")] = False,
    prompts: Annotated[str, typer.Option(help="The CLIP prompts that make the conditions.")] = "clip-prompts",
    sam: Annotated[str | None, typer.Option(help="A SAM 2 checkpoint for transformers.")] = None,
    sam_size: Annotated[int | None, typer.Option(help="SAM's input in pixels, a multiple of 32.")] = None,
    dino: Annotated[str | None, typer.Option(help="A DINOv2 checkpoint to fuse in, or 'none'.")] = None,
    dino_size: int | None = None,
    conditions: bool | None = None,
    multi_way: bool | None = None,
    edge: bool | None = None,
    close_view: Annotated[
        bool, typer.Option(help="Also learn from SAM's view of a crop beside DINOv2's of all.")
    ] = True,
    start_from: Annotated[
        str | None, typer.Option(help="A segmenter to train further. Its parts and backbones are the defaults.")
    ] = None,
    views: Annotated[int | None, typer.Option(help="The photo, its mirror image, then crops.", min=1)] = None,
    epochs: runs.Epochs = None,
    learning_rate: float | None = None,
    seed: int = 0,
    score: Annotated[bool, typer.Option(help="Calibrate `found` and score the card on the validation pairs.")] = True,
    miss_cost: Annotated[
        float, typer.Option(help="How many false alarms a missed object is worth.", min=0.1)
    ] = MISS_COST,
    run_options: Values,
    data_options: Values,
) -> None:
    """Train the adapted SAM. Run the same command again to resume."""
    earlier = None if start_from is None else trusted(load_artifact(unambiguous(start_from), SegmenterManifest))
    if conditions is None:
        conditions = earlier is None or earlier.manifest.design.condition_width is not None
    guide = trusted(load_artifact(unambiguous(prompts), PromptsManifest)) if conditions else None
    given: Values = {"sam_size": sam_size, "dino_size": dino_size, "multi_way": multi_way, "edge": edge}
    switches = {name: value for name, value in given.items() if value is not None}
    for name, backbone in (("sam", sam), ("dino", dino)):
        if backbone is not None:
            switches[name] = None if backbone == "none" else name_backbone(backbone)
    destination = runs.Destination(out, **run_options)
    inherited = join_terms(*(source.manifest.license for source in (earlier, guide) if source))
    destination.check("segmenter", sam, dino, inherited=inherited)
    with destination.start(epochs=epochs, learning_rate=learning_rate, seed=seed) as run:
        split = runs.read_split(data, validation, data_options, only_seen=only_seen)
        manifest, tensors = train_segmenter(
            split,
            run,
            recipe=recipe,
            prompts=guide,
            start_from=earlier,
            extras=[read_pairs([source], {}) for source in extra or ()],
            views=views,
            close_view=close_view,
            **switches,
        )
        if score and run.accelerator.is_main_process:
            manifest = calibrated_and_scored(manifest, tensors, split, run, miss_cost=miss_cost)
    destination.finish(run, manifest, tensors)


if __name__ == "__main__":
    runs.run(main)
