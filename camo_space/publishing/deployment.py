"""Moving the bundled artifacts to the Hub, and deploying a Space that pulls them."""

from collections.abc import Callable, Mapping

from huggingface_hub import HfApi, SpaceHardware
from huggingface_hub.errors import HfHubHTTPError

from camo_space.artifacts.cards import LIBRARY
from camo_space.errors import CamoSpaceError
from camo_space.hub.accounts import writer
from camo_space.hub.bundled import bundled_sources
from camo_space.hub.failures import hub_failures, server_words, status_of
from camo_space.hub.ids import HubId
from camo_space.hub.repos import Destination
from camo_space.publishing.artifacts import push_files, repo_files
from camo_space.publishing.space import example_files, published_tag, space_files, stale_files

HARDWARE = {"zerogpu": SpaceHardware.ZERO_A10G} | {flavor.value: flavor for flavor in SpaceHardware}

Report = Callable[[str], None]


def publish(
    owner: str, *, hardware: str | None = None, private: bool = False, dry_run: bool = False, report: Report = print
) -> None:
    """Push each bundled artifact, then the Space. Every check comes before the first upload."""
    if hardware is not None and hardware.lower() not in HARDWARE:
        raise CamoSpaceError(f"The hardware is {hardware!r}; expected one of: {', '.join(HARDWARE)}.")
    flavor = HARDWARE[hardware.lower()] if hardware else None
    space_id, tag = _space_id(owner), published_tag(owner)
    repo_ids = {name: f"{space_id}-{name.replace('+', '-')}" for name in bundled_sources()}

    api = _checked_account(owner, dry_run, report)
    places = _claim(api, repo_ids, space_id, tag, private) if api else {}
    payloads = {name: repo_files(name, repo_ids[name], license=None, tags=[tag]) for name in repo_ids}
    if dry_run:
        for name, files in payloads.items():
            report(f"Would push {name} to {repo_ids[name]}: {_amount(files)}")
        files = space_files(owner, {name: HubId(repo) for name, repo in repo_ids.items()})
        report(f"Would deploy the Space {space_id}: {_amount(files)}, and the example photos")
        report(
            f"Hardware: {flavor.value if flavor else 'as it is, or the default'}. {'Private' if private else 'Public'}."
        )
        report("This was a dry run: nothing was changed.")
        return

    pins = {}
    for name, files in payloads.items():
        place = places[repo_ids[name]]
        pins[name] = push_files(place, files)
        report(f"{name}: {pins[name]} ({'unchanged' if pins[name].revision == place.head else 'pushed'})")
    private_repos = [repo for repo in repo_ids.values() if places[repo].private]
    files = space_files(owner, pins, private_repos)
    try:
        files |= example_files()
    except CamoSpaceError as error:
        report(f"No example photos are uploaded this time. {error}")
    _deploy(places[space_id], files, flavor, report)
    if private_repos:
        report("The artifacts are private. In the Space's settings, add a secret HF_TOKEN: a token that may read them.")


def _space_id(owner: str) -> str:
    try:
        target = HubId.parse(f"{owner}/{LIBRARY}")
    except CamoSpaceError:
        target = None
    if target is None or target.owner != owner:
        raise CamoSpaceError(f"{owner!r} is not an owner. Give just the name of your Hub account or organisation.")
    return target.repo


def _checked_account(owner: str, dry_run: bool, report: Report) -> HfApi | None:
    try:
        return writer(owner, None)
    except CamoSpaceError as error:
        if not dry_run:
            raise
        # The plan is worth seeing before there is an account.
        report(f"A real run would stop here. {error}")
        return None


def _claim(api: HfApi, repo_ids: Mapping[str, str], space_id: str, tag: str, private: bool) -> dict[str, Destination]:
    types = dict.fromkeys(repo_ids.values(), "model") | {space_id: "space"}
    return {
        repo_id: Destination.claim(api, repo_id, tag=tag, private=private, repo_type=repo_type)
        for repo_id, repo_type in types.items()
    }


def _deploy(space: Destination, files: dict[str, bytes], flavor: SpaceHardware | None, report: Report) -> None:
    with hub_failures(f"set up the Space {space.repo_id}"):
        try:
            if space.head is None:
                space.create(flavor)
            elif flavor and space.api.get_space_runtime(space.repo_id).requested_hardware != flavor:
                space.api.request_space_hardware(space.repo_id, flavor)
                report(f"The Space moves to {flavor.value}.")
        except HfHubHTTPError as error:
            if status_of(error) not in (402, 403):
                raise
            raise CamoSpaceError(
                f"The Hub refused to host {space.repo_id} on {flavor.value if flavor else 'its default CPU'}."
                f"{server_words(error)} A Gradio Space needs a paid plan and a token that may create Spaces, and "
                "hardware by the hour needs billing. "
                "A free personal account, older than 30 days and with a verified email, may host two on ZeroGPU: "
                "use --hardware zerogpu. The artifacts are published, and running this again is safe."
            ) from error
    head = space.commit(files, "Deploy camo-space", stale_files(space.files, files))
    state = "unchanged" if head == space.head else "deployed; the Hub now builds it"
    report(f"Space: {space.api.endpoint}/spaces/{space.repo_id} ({state})")


def _amount(files: Mapping[str, bytes]) -> str:
    return f"{len(files)} files, {sum(map(len, files.values())) / 1e6:.1f} MB"
