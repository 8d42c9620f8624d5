"""The pipelines behind the page, on a laptop, a CPU Space or ZeroGPU."""

import dataclasses
import functools
import os
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import torch

from camo_space.cocus.naming import TEXT_BATCH, Namer
from camo_space.concurrency import batches
from camo_space.errors import CamoSpaceError
from camo_space.imaging.scenes import Scene
from camo_space.options import TASKS, Options
from camo_space.pipelines import Pipeline, pipeline
from camo_space.pipelines.ovcos import OvcosPipeline
from camo_space.pipelines.ragseg import RagSegPipeline
from camo_space.results import Segmentation

BUNDLED_DATABASES = {"cod": "Camouflaged (cod)", "sod": "Salient (sod)", "cod+sod": "Both (cod+sod)"}
# What a visitor must have left of their ZeroGPU quota; only the time really used is charged.
GPU_SECONDS = 20
OPEN_VISITOR_DATABASES = 6
# So many new names take about two photos' time. More are read apart from the photos' queue.
QUICK_NAMES = 24
YIELD_SECONDS = 0.02

DatabaseSource = str | Path
"""A name that the page offers to everyone, or the folder of a visitor's database."""


@dataclass(frozen=True)
class Job:
    """One call of a pipeline. It has no preset, so no visitor can ask for `paper`."""

    task: str
    options: Options = dataclasses.field(default_factory=Options)
    database: DatabaseSource = "cod"
    adjustable: bool = dataclasses.field(default=False, compare=False)
    """Whether sliders or clicks follow. Then every pass that they could need is made now."""


class Models:
    def __init__(self, more_databases: Sequence[str] = ()) -> None:
        self.zero_gpu = os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "true")
        self.turn = threading.Lock()
        """Held while a photo is worked on. Long work passes through it between its steps, to let photos go first."""
        self._tasks = functools.cache(pipeline)
        self._databases = {name: RagSegPipeline("fast", name, None) for name in (*BUNDLED_DATABASES, *more_databases)}
        self._visitors = functools.lru_cache(OPEN_VISITOR_DATABASES)(lambda path: RagSegPipeline("fast", path, None))
        self._process = os.getpid()
        self._work = _on_gpu(lambda scene, jobs: self._work_here(scene, jobs))

    def pipeline_of(self, job: Job) -> Pipeline:
        return self.retrieval(job.database) if job.task == "rag-seg" else self._tasks(job.task)

    def retrieval(self, database: DatabaseSource) -> RagSegPipeline:
        return self._visitors(database) if isinstance(database, Path) else self._databases[database]

    def load_for_zero_gpu(self) -> None:
        """ZeroGPU wants the weights placed before the page starts, and nothing computed outside its workers."""
        # OpenCV's threads do not survive the fork.
        cv2.setNumThreads(0)
        for task in TASKS:
            self.pipeline_of(Job(task)).load()

    def slow_names(self, names: Sequence[str] | None) -> list[str]:
        """The new ones, if they are too many for a photo's turn. ZeroGPU's worker is quick, and remembers none."""
        if self.zero_gpu or not names or len(names) <= QUICK_NAMES:
            return []
        with self.turn:
            unread = self._namer().unread(names)
        return unread if len(unread) > QUICK_NAMES else []

    def read_slow_names(self, names: Sequence[str] | None) -> None:
        """Photos go first, between the batches."""
        for batch in batches(self.slow_names(names), TEXT_BATCH):
            with self.turn:
                self._namer().text_embeddings(batch)
            time.sleep(YIELD_SECONDS)

    def _namer(self) -> Namer:
        naming = self._tasks("ovcos")
        assert isinstance(naming, OvcosPipeline)
        return naming.namer

    def run(self, scene: Scene, jobs: Sequence[Job]) -> list[Segmentation]:
        """On ZeroGPU the work is done on a copy of the scene, so the passes made there are brought back."""
        with self.turn:
            passes, outcome = self._work(scene, jobs)
        scene.remember(passes)
        if isinstance(outcome, CamoSpaceError):
            raise outcome
        return [dataclasses.replace(result, photo=scene.photo) for result in outcome]

    def _work_here(self, scene: Scene, jobs: Sequence[Job]) -> tuple[dict, list[Segmentation] | CamoSpaceError]:
        if os.getpid() != self._process:
            # OpenMP would wait for threads that did not survive the fork.
            torch.set_num_threads(1)
        known = set(scene.contents())
        outcome: list[Segmentation] | CamoSpaceError
        try:
            outcome = [self._answer(scene, job) for job in jobs]
        except CamoSpaceError as error:
            # Raised in a worker, it would reach the visitor without its message.
            outcome = error
        return {key: features for key, features in scene.contents().items() if key not in known}, outcome

    def _answer(self, scene: Scene, job: Job) -> Segmentation:
        find = self.pipeline_of(job)
        return find(find.encode(scene) if job.adjustable else scene, **job.options.given())


def _on_gpu(work: Callable[..., Any]) -> Callable[..., Any]:
    """Every Space has the package `spaces`. Its decorator forks a worker on ZeroGPU, and does nothing elsewhere."""
    try:
        import spaces
    except ImportError:
        return work
    return spaces.GPU(duration=GPU_SECONDS)(work)
