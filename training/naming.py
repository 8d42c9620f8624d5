"""Compare ways of naming on true masks, with and without the trained prompts: `python -m training.naming DATA`."""

import random
from collections import defaultdict
from statistics import fmean
from typing import Annotated

import typer

from camo_space.artifacts.manifests import PromptsManifest
from camo_space.runtime.devices import choose_runtime
from camo_space.cocus.naming import Namer, encode_names, load_namer
from camo_space.console import Data, Device, read_pairs
from camo_space.hub.sources import load_artifact
from camo_space.options import OPTION_SPECS
from training import runs

# The size of a user's own list, for judging `label_fits`.
LIST_SIZE = 5


def main(
    data: Data,
    only: Annotated[str, typer.Option(help="OVCamo's seen or unseen classes.")] = "unseen",
    prompts: str = "clip-prompts",
    device: Device = None,
    cache: runs.Cache = None,
) -> None:
    pairs, runtime = read_pairs(data, {}).of_classes(only), choose_runtime(device)
    names, tuned = list(pairs.vocabulary or ()), load_namer(load_artifact(prompts, PromptsManifest), runtime)
    plain = tuned.learner.untrained()
    stock = Namer(plain, dict(zip(names, encode_names(plain, names), strict=True)), "stock", runtime)
    ranks, fits, draw = defaultdict(list), defaultdict(list), random.Random(0)
    scenes = runs.scenes_of(pairs, runs.feature_store(cache), "Naming")
    for (scene, mask), label in zip(scenes, pairs.labels, strict=True):
        for title, namer in (("stock", stock), ("tuned", tuned)):
            embeddings = {way: namer.object_embedding(scene, mask, way) for way in OPTION_SPECS["naming"].choices}
            for naming, embedding in embeddings.items():
                ranks[title, naming].append(list(namer.name(embedding, names).scores).index(label or ""))
        others = draw.sample([name for name in names if name != label], LIST_SIZE)
        embedding = embeddings["close-view"]
        fits["with the true name"].append(tuned.name(embedding, [label or "", *others[1:]]).fits)
        fits["without it"].append(tuned.name(embedding, others).fits)
    for (title, naming), places in ranks.items():
        top_1, top_5 = (fmean(place < rank for place in places) for rank in (1, 5))
        print(f"{title} {naming}: top-1 {top_1:.3f}, top-5 {top_5:.3f}, of {len(places)} photos")
    for kind, answers in fits.items():
        print(f"A list of {LIST_SIZE} {kind} fits {fmean(answers):.3f} of the time")


if __name__ == "__main__":
    runs.run(main)
