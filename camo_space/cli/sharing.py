"""`camo-space db push` and `db list`."""

from typing import Annotated

import typer

from camo_space.artifacts.licenses import RESEARCH_LICENSE

LICENSE_HELP = f"A licence that the photos' terms allow, such as cc-by-4.0, cc-by-nc-4.0 or {RESEARCH_LICENSE}."
Private = Annotated[bool, typer.Option("--private", help="Make the Hub repo private.")]
Replace = Annotated[
    bool, typer.Option("--replace", help="Push even over another artifact, or over files that were edited on the Hub.")
]


def push(
    folder: Annotated[str, typer.Argument(help="A database's folder, or one that a training script wrote.")],
    repo_id: Annotated[str, typer.Argument(metavar="OWNER/REPO", help="Made if it does not exist.")],
    license: Annotated[str | None, typer.Option(help=f"{LICENSE_HELP} Default: the terms that it has.")] = None,
    private: Private = False,
    replace: Replace = False,
) -> None:
    """Publish a database on the Hub, without photos or file names."""
    from camo_space.publishing.artifacts import push_artifact

    pin = push_artifact(folder, repo_id, license=license, private=private, replace=replace)
    print(f"Pushed {pin}\n{pin.url}")


def list_community(
    search: Annotated[str | None, typer.Argument(help="A part of the id.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="The most to show.")] = 100,
) -> None:
    """List the databases on the Hub, the most downloaded first."""
    from camo_space.hub.listing import list_databases

    found = list_databases(search=search, limit=limit)
    if not found:
        print("No databases were found on the Hub. Share one with `camo-space db push`.")
    width = max((len(entry.repo_id) for entry in found), default=0)
    for entry in found:
        print(f"{entry.repo_id:<{width}}  {entry.downloads:>7} downloads  licence: {entry.license}")
