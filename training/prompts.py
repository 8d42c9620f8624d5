"""Train CLIP's prompts on seen classes: `python -m training.prompts DATA --out DIR`."""

from typing import Annotated

import typer

from camo_space.artifacts.catalog import SIGLIP, name_backbone
from camo_space.authoring.training.prompts import train_prompts
from camo_space.authoring.training.runs import Recipe
from camo_space.console import DATA_OPTIONS, Data, Values, with_options
from training import runs


@with_options(run_options=runs.RUN_OPTIONS, data_options=DATA_OPTIONS)
def main(
    data: Data,
    *,
    out: runs.Out,
    recipe: Recipe = "cpu",
    validation: runs.Validation = None,
    clip: Annotated[str, typer.Option(help="An open_clip ViT: a Hub repo or a folder.")] = SIGLIP.repo,
    depth: Annotated[int | None, typer.Option(help="Blocks that take prompts. Default: the recipe's.", min=1)] = None,
    epochs: runs.Epochs = None,
    learning_rate: float | None = None,
    seed: int = 0,
    run_options: Values,
    data_options: Values,
) -> None:
    """Train the prompts on the pairs of OVCamo's seen classes. Run the same command again to resume."""
    destination = runs.Destination(out, **run_options)
    destination.check("prompts", clip)
    with destination.start(epochs=epochs, learning_rate=learning_rate, seed=seed) as run:
        split = runs.read_split(data, validation, data_options, only_seen=True)
        manifest, tensors = train_prompts(split, run, recipe=recipe, clip=name_backbone(clip), depth=depth)
    destination.finish(run, manifest, tensors)


if __name__ == "__main__":
    runs.run(main)
