"""The three tasks. Each has a file, whose `segment` reads from the photo to the result."""

from camo_space.errors import CamoSpaceError
from camo_space.hub.sources import Source
from camo_space.options import PRESETS, TASKS
from camo_space.pipelines.base import Pipeline
from camo_space.pipelines.cos import CosPipeline
from camo_space.pipelines.ovcos import OvcosPipeline
from camo_space.pipelines.ragseg import RagSegPipeline
from camo_space.ragseg.database import Database
from camo_space.runtime.devices import Runtime

__all__ = ["Pipeline", "pipeline"]

ARTIFACTS_OF = {"rag-seg": ("database",), "cos": ("model",), "ovcos": ("model", "prompts")}


def pipeline(
    task: str | None = None,
    *,
    preset: str = "fast",
    database: Source | Database | None = None,
    model: Source | None = None,
    prompts: Source | None = None,
    device: str | Runtime | None = None,
) -> Pipeline:
    """Make a callable that segments photos. Backbones load, and download, on its first call.

    Args:
        task: "cos" (the default), "ovcos" to name the objects too, or "rag-seg" (the default with a `database`).
        preset: "fast", "accurate", or for rag-seg "paper".
        database, model, prompts: a bundled name, a folder, or `owner/repo[@revision]` on the Hub.
        device: "cpu", "cuda", "cuda:N" or "mps". By default, the best one present.
    """
    if task is None:
        task = "cos" if database is None else "rag-seg"
    for name, value, choices in (("task", task, TASKS), ("preset", preset, PRESETS)):
        if value not in choices:
            raise CamoSpaceError(f"The {name} is {value!r}; expected one of: {', '.join(choices)}.")
    for name, source in (("database", database), ("model", model), ("prompts", prompts)):
        if source is not None and name not in ARTIFACTS_OF[task]:
            takers = " or ".join(other for other, names in ARTIFACTS_OF.items() if name in names)
            raise CamoSpaceError(f"{name} does not apply to the task {task}. Leave it out, or use {takers}.")
    if task == "rag-seg":
        return RagSegPipeline(preset, database, device)
    return CosPipeline(preset, model, device) if task == "cos" else OvcosPipeline(preset, model, prompts, device)
