"""Compare ways of naming on true masks, with and without the trained prompts: `python -m training.naming DATA`."""

import random
from collections import defaultdict
from dataclasses import replace
from statistics import fmean
from typing import Annotated, Literal

import typer

from camo_space.artifacts.manifests import PromptsManifest
from camo_space.authoring.training.prompts import without_prompts
from camo_space.cocus.naming import Namer
from camo_space.console import DATA_OPTIONS, Data, Device, Values, read_pairs, with_options
from camo_space.errors import CamoSpaceError
from camo_space.hub.sources import load_artifact
from camo_space.options import OPTION_SPECS
from camo_space.pipelines.cos import trusted
from camo_space.runtime.devices import choose_runtime
from training import runs
from training.figures import FIGURE_OPTIONS, Figures, Row

# The size of a user's own list, for judging `label_fits`.
LIST_SIZE = 5


@with_options(figure_options=FIGURE_OPTIONS, data_options=DATA_OPTIONS)
def main(
    data: Data,
    *,
    only: Annotated[Literal["seen", "unseen"], typer.Option(help="Which of OVCamo's classes.")] = "unseen",
    prompts: str = "clip-prompts",
    device: Device = None,
    cache: runs.Cache = None,
    figure_options: Values,
    data_options: Values,
) -> None:
    """Top-1 and top-5 among the classes, and how often a short list fits with the true name and without it."""
    given = {"only": only, "prompts": prompts, "device": device}
    figures, store = Figures("naming", data, given | data_options, **figure_options), runs.feature_store(cache)
    tuned, runtime = trusted(load_artifact(prompts, PromptsManifest)), choose_runtime(device)
    pairs = read_pairs(data, data_options, preferred_split="train" if only == "seen" else "test")
    pairs = figures.thinned(pairs.of_classes(only))
    stock = without_prompts(tuned.manifest, runtime.device)
    namers = {"stock": Namer(stock, replace(runtime, training=True)), "tuned": Namer(tuned, runtime)}
    names, answers, draw = list(pairs.vocabulary or ()), defaultdict(list), random.Random(0)
    for (scene, mask), label in zip(runs.scenes_of(pairs, store, "Naming"), map(str, pairs.labels), strict=True):
        others = draw.sample([name for name in names if name != label], LIST_SIZE)
        if not mask.any():
            raise CamoSpaceError(f"{scene.photo.name} has an empty mask, so nothing to name. Leave it out with --list.")
        for title, namer in namers.items():
            for naming in OPTION_SPECS["naming"].choices:
                embedding = namer.object_embedding(scene, mask, naming)
                rank = list(namer.name(embedding, names).scores).index(label)
                answers[title, naming].append(
                    {
                        "top-1": rank < 1,
                        "top-5": rank < 5,
                        "fits with the true name": namer.name(embedding, [label, *others[1:]]).fits,
                        "fits without it": namer.name(embedding, others).fits,
                    }
                )
    rows: list[Row] = []
    for (title, naming), part in answers.items():
        shares = {key: fmean(answer[key] for answer in part) for key in part[0]}
        rows.append({"prompts": title, "naming": naming, "photos": len(part), **shares})
    figures.report(rows)


if __name__ == "__main__":
    runs.run(main)
