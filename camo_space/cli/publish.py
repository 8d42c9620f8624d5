"""`camo-space publish`."""

from typing import Annotated

import typer


def publish(
    owner: Annotated[str, typer.Argument(help="Your Hub account, or an organisation that you write to.")],
    hardware: Annotated[
        str | None,
        typer.Option(help="The Space's hardware: zerogpu, cpu-basic, t4-small... Most are billed by the hour."),
    ] = None,
    private: Annotated[bool, typer.Option("--private", help="Make the repos and the Space private.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Also replace files that were edited on the Hub.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check and show the plan, and change nothing.")] = False,
) -> None:
    """Push the bundled artifacts to the Hub, and deploy a Space that pulls them."""
    from camo_space.publishing import deployment

    deployment.publish(owner, hardware=hardware, private=private, replace=replace, dry_run=dry_run, report=typer.echo)
