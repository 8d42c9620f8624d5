"""The pipelines behind the page, on a laptop, a CPU Space or ZeroGPU."""

import dataclasses
import functools
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from camo_space.concurrency import batches
from camo_space.imaging.scenes import Scene
from camo_space.options import Options
from camo_space.pipelines import Pipeline, pipeline
from camo_space.pipelines.ovcos import OvcosPipeline
from camo_space.pipelines.ragseg import RagSegPipeline
from camo_space.results import Segmentation
from camo_space.runtime.converted import convert_missing
from camo_space.ui.settings import Settings
from camo_space.ui.zero_gpu import ZeroGpu, on_zero_gpu

BUNDLED_DATABASES = {"cod": "Camouflaged (cod)", "sod": "Salient (sod)", "cod+sod": "Both (cod+sod)"}
OPEN_VISITOR_DATABASES = 6
# So many new names take about two photos' time. More are read apart from the photos' queue.
QUICK_NAMES = 48
NAMES_A_TURN = 8
YIELD_SECONDS = 0.02

DatabaseSource = str | Path
"""A name that the page offers to everyone, or the folder of a visitor's database."""


@dataclass(frozen=True)
class Job:
    """One call of a pipeline."""

    task: str
    options: Options = dataclasses.field(default_factory=Options)
    database: DatabaseSource = "cod"
    accurate: bool = False
    """For ovcos, after `Models.encode_accurately`."""
    adjustable: bool = dataclasses.field(default=False, compare=False)
    """Whether sliders or clicks follow. They may reach outside the close view, so SAM sees the whole photo now."""


class Models:
    def __init__(self, settings: Settings) -> None:
        self.gpu = ZeroGpu() if on_zero_gpu() else None
        self.device = "cpu" if self.gpu else None
        self.offers_accurate = bool(self.gpu) or settings.personal
        """On a shared CPU, one visitor's `accurate` would slow everyone else."""
        self.turn = threading.Lock()
        """Held while a photo is worked on. Long work passes through it between its steps, to let photos go first."""
        retrieval = functools.partial(RagSegPipeline, "fast", device=self.device)
        self._databases = {name: retrieval(name) for name in (*BUNDLED_DATABASES, *settings.databases)}
        self._visitors = functools.lru_cache(OPEN_VISITOR_DATABASES)(retrieval)
        self._naming = OvcosPipeline("fast", None, None, self.device)
        self._tasks = functools.cache(functools.partial(pipeline, device=self.device))

    def pipeline_of(self, job: Job) -> Pipeline:
        if job.task == "ovcos":
            return self._accurate if job.accurate else self._naming
        return self.retrieval(job.database) if job.task == "rag-seg" else self._tasks(job.task)

    def retrieval(self, database: DatabaseSource) -> RagSegPipeline:
        return self._visitors(database) if isinstance(database, Path) else self._databases[database]

    def run(self, scene: Scene, job: Job) -> Segmentation:
        find = self.pipeline_of(job)
        with self.turn:
            result = find(scene, **job.options.given())
            if job.adjustable:
                scene.features(find.corrector.sam)
        return result

    def convert_accurate(self) -> None:
        convert_missing(self._accurate.converted_files)

    def encode_accurately(self, scene: Scene) -> None:
        """The slow part of `accurate`. It takes no turn, since it may wait a minute for a GPU or a download."""
        self.convert_accurate()
        (self.gpu or self._accurate).encode(scene)

    def slow_names(self, names: Sequence[str] | None) -> list[str]:
        """The new ones, if they are too many for a photo's turn."""
        unread = self._naming.namer.unread(names or ())
        return unread if len(unread) > QUICK_NAMES else []

    def read_slow_names(self, names: Sequence[str] | None) -> None:
        """Photos go first, between the batches."""
        for batch in batches(self.slow_names(names), NAMES_A_TURN):
            with self.turn:
                self._naming.namer.text_embeddings(batch)
            time.sleep(YIELD_SECONDS)

    @functools.cached_property
    def _accurate(self) -> OvcosPipeline:
        find = OvcosPipeline("accurate", None, None, self.device)
        # So that each name is read once, by one tokenizer.
        find.namer = self._naming.namer
        return find
