"""`camo-space export`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from camo_space.console import PIPELINE_OPTIONS, Values, with_options

ARTIFACT_OPTIONS = [option for option in PIPELINE_OPTIONS if option.name in ("database", "model", "prompts")]


@with_options(artifacts=ARTIFACT_OPTIONS)
def export(
    *,
    out: Annotated[Path, typer.Option(help="A new folder.")],
    task: Annotated[
        list[str] | None, typer.Option(help="May be repeated. Default: all. ovcos takes 740 MB of the 900.")
    ] = None,
    preset: Annotated[str, typer.Option(help="accurate adds that preset's models to fast's.")] = "fast",
    artifacts: Values,
) -> None:
    """Write all that a machine without torch or a network needs in order to segment."""
    from camo_space.publishing.field_kit import write_field_kit

    write_field_kit(out, tasks=task or (), preset=preset, artifacts=artifacts)
    print(f"Wrote {out}. Its README.md says how to install it; then: python {shlex.quote(str(out))} segment ...")
