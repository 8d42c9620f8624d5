"""Moving the bundled artifacts to the Hub, and deploying a Space that pulls them."""

import dataclasses
from collections.abc import Callable, Collection, Mapping

from huggingface_hub import HfApi, SpaceHardware
from huggingface_hub.errors import HfHubHTTPError

from camo_space.artifacts.cards import LIBRARY
from camo_space.artifacts.manifests import Manifest
from camo_space.errors import CamoSpaceError
from camo_space.examples.gallery import CREDITS_FILE, SPACE_FOLDER
from camo_space.hub.accounts import writer
from camo_space.hub.bundled import bundled_sources
from camo_space.hub.failures import hub_failures, server_words, status_of
from camo_space.hub.ids import HubId
from camo_space.hub.repos import Destination
from camo_space.hub.sources import load_artifact
from camo_space.publishing.artifacts import is_settled, push_files, repo_files
from camo_space.publishing.space import example_files, published_tag, space_files, stale_files

HARDWARE = {"zerogpu": SpaceHardware.ZERO_A10G} | {flavor.value: flavor for flavor in SpaceHardware}

Report = Callable[[str], None]


def publish(
    owner: str,
    *,
    hardware: str | None = None,
    private: bool = False,
    replace: bool = False,
    dry_run: bool = False,
    report: Report = print,
) -> None:
    """Push each bundled artifact, then the Space. Every check comes before the first upload."""
    if hardware is not None and hardware.lower() not in HARDWARE:
        raise CamoSpaceError(f"The hardware is {hardware!r}; expected one of: {', '.join(HARDWARE)}.")
    flavor = HARDWARE[hardware.lower()] if hardware else None
    space_id, tag = _space_id(owner), published_tag(owner)
    repo_ids = {name: f"{space_id}-{name.replace('+', '-')}" for name in bundled_sources()}

    api = _checked_account(owner, dry_run, report)
    places = _claim(api, repo_ids, space_id, tag, private) if api else {}

    # They are sent as the wheel has them, so that the Space gives the same masks. Their photos are public.
    artifacts = {name: load_artifact(name, Manifest) for name in repo_ids}
    payloads = {name: repo_files(artifacts[name], repo, tags=[tag]) for name, repo in repo_ids.items()}
    plan = space_files(owner, {name: HubId(repo) for name, repo in repo_ids.items()})
    if places and not replace:
        payloads |= {name: {} for name, repo in repo_ids.items() if is_settled(places[repo], artifacts[name])}
        places[space_id].check_keeps_edits([*plan, *stale_files(places[space_id].files, plan)])

    def visibility(repo: str) -> str:
        if repo in places:
            return "private" if places[repo].private else "public"
        return "private" if private else "public, unless one of these repos exists and is private"

    private_repos = [repo for repo in repo_ids.values() if visibility(repo) == "private"]
    if dry_run:
        for name, repo in repo_ids.items():
            report(f"Would push {name} to {repo} ({visibility(repo)}): {_amount(payloads[name])}")
        report(f"Would deploy the Space {space_id} ({visibility(space_id)}): {_amount(plan)}, and the example photos")
        report(f"Hardware: {flavor.value if flavor else 'as it is, or the default'}.")
    else:
        pins = {}
        for name, repo in repo_ids.items():
            place = places[repo]
            pins[name] = push_files(place, payloads[name]) if payloads[name] else HubId(repo, place.head)
            state = "unchanged" if pins[name].revision == place.head else "pushed"
            report(f"{name}: {pins[name]} ({visibility(repo)}, {state})")
        files = space_files(owner, pins, private_repos) | _examples(() if replace else places[space_id].files, report)
        state = _deploy(places[space_id], files, flavor, report)
        report(f"Space: {places[space_id].api.endpoint}/spaces/{space_id} ({visibility(space_id)}, {state})")
    if private_repos:
        report(
            "The Space needs a secret HF_TOKEN in its settings, a token that may read the private artifacts "
            f"({len(private_repos)} of {len(repo_ids)}). Whoever may open the Space can then use them."
        )
    if dry_run:
        report("This was a dry run: nothing was changed.")


def _examples(kept: Collection[str], report: Report) -> dict[str, bytes]:
    """Once a Space has its examples, they and their credits are its owner's to change."""
    try:
        return {} if f"{SPACE_FOLDER}/{CREDITS_FILE}" in kept else example_files()
    except CamoSpaceError as error:
        report(f"No example photos are uploaded this time. {error}")
        return {}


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
    places = [Destination.claim(api, repo, tag=tag, private=private, repo_type=kind) for repo, kind in types.items()]
    # A repo that is made private can be opened later; what was public cannot be taken back.
    hidden = any(place.private for place in places)
    return {place.repo_id: place if place.head else dataclasses.replace(place, private=hidden) for place in places}


def _deploy(space: Destination, files: dict[str, bytes], flavor: SpaceHardware | None, report: Report) -> str:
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
    head = space.commit(files, stale_files(space.files, files))
    return "unchanged" if head == space.head else "deployed; the Hub now builds it"


def _amount(files: Mapping[str, bytes]) -> str:
    return f"{len(files)} files, {sum(map(len, files.values())) / 1e6:.1f} MB"
