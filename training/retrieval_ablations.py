"""RAG-SEG's ablations, one option at a time: `python -m training.retrieval_ablations DATA --every 6`."""

from collections import defaultdict
from statistics import fmean
from typing import Any

from camo_space.console import DATA_OPTIONS, Data, Values, read_pairs, with_options
from camo_space.evaluation.metrics import s_measure
from camo_space.imaging.outlines import resize_map
from camo_space.imaging.views import PLAIN
from camo_space.pipelines.ragseg import RagSegPipeline
from training import runs
from training.figures import FIGURE_OPTIONS, Figures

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


@with_options(figure_options=FIGURE_OPTIONS, data_options=DATA_OPTIONS)
def main(
    data: Data, *, database: str = "cod", cache: runs.Cache = None, figure_options: Values, data_options: Values
) -> None:
    """S of the soft map at 256 x 256, with each change to the defaults."""
    figures = Figures("retrieval_ablations", data, {"database": database} | data_options, **figure_options)
    find, store = RagSegPipeline("fast", database, None), runs.feature_store(cache)
    changes = [options for options in CHANGES if options.get("prototypes") in (None, *find.database.manifest.sizes)]
    pairs, scores = figures.thinned(read_pairs(data, data_options, preferred_split="test")), defaultdict(list)
    for scene, mask in runs.scenes_of(pairs, store, "Ablating"):
        truth = PLAIN.coverage(mask, SIDE) > 0.5
        for options in changes:
            soft_map = resize_map(find(scene, **options).outline.soft_map, (SIDE, SIDE))
            change = ", ".join(f"{name}={value}" for name, value in options.items())
            scores[change or "defaults"].append(s_measure(soft_map, truth))
    figures.report([{"change": change, "photos": len(pairs), "S": fmean(part)} for change, part in scores.items()])


if __name__ == "__main__":
    runs.run(main)
