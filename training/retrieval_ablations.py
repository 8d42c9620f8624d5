"""RAG-SEG's ablations, one option at a time: `python -m training.retrieval_ablations DATA --every 6`."""

from collections import defaultdict
from statistics import fmean
from typing import Annotated, Any

import typer

from camo_space import pipeline
from camo_space.console import Data, read_pairs
from camo_space.evaluation.metrics import s_measure
from camo_space.imaging.outlines import resize_map
from camo_space.imaging.views import PLAIN
from training import runs

SIDE = 256
CHANGES: list[dict[str, Any]] = [
    {},
    *({"query_size": size} for size in (224, 784)),
    *({"threshold": threshold} for threshold in (0.1, 0.3, 0.7, 0.9)),
    *({"prototypes": size} for size in (128, 512, 1024, 4096)),
    *({"scoring": "nearest", "top_k": count} for count in (1, 3, 10, 50)),
    *({"scoring": "nearest", "similarity": similarity} for similarity in ("ip", "l2")),
    {"positive_points": 0, "negative_points": 0},
    {"negative_points": 0},
    {"positive_points": 10, "negative_points": 10},
    {"positive_threshold": 0.95, "negative_threshold": 0.005},
    {"mask_prompt": False},
]


def main(
    data: Data,
    every: Annotated[int, typer.Option(help="Use every Nth pair.", min=1)] = 1,
    database: str = "cod",
    cache: runs.Cache = None,
) -> None:
    pairs, find, scores = read_pairs(data, {}), pipeline(database=database), defaultdict(list)
    pairs = pairs.select(range(0, len(pairs), every))
    for scene, mask in runs.scenes_of(pairs, runs.feature_store(cache), "Ablating"):
        truth = PLAIN.coverage(mask, SIDE) > 0.5
        for options in CHANGES:
            soft_map = resize_map(find(scene, **options).outline.soft_map, (SIDE, SIDE))
            scores[str(options or "defaults")].append(s_measure(soft_map, truth))
    print(f"S of the soft map at {SIDE} x {SIDE}, over {len(pairs)} photos")
    for name, values in scores.items():
        print(f"{fmean(values):.3f}  {name}")


if __name__ == "__main__":
    runs.run(main)
