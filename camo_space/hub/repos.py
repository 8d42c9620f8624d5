"""Writing to a Hub repo: only to one of ours, and in one commit."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, SpaceHardware
from huggingface_hub.errors import RepositoryNotFoundError

from camo_space.errors import CamoSpaceError
from camo_space.files import list_some
from camo_space.hub.failures import hub_failures

# A new Space already has a README, so until its first commit lands only this variable carries our tag.
SPACE_MARK = "CAMO_SPACE_PUBLISHED"
# Our own commits are known by these, in every version.
COMMIT_TITLES = {"model": "Push the artifact with camo-space", "space": "Deploy camo-space"}


class WouldReplaceError(CamoSpaceError):
    """A push was refused because something would be lost. With `replace=True` it goes through."""


@dataclass(frozen=True)
class Destination:
    """A repo that we may write to, as it was when we looked."""

    api: HfApi
    repo_id: str
    repo_type: str
    tag: str
    private: bool
    head: str | None = None
    """None while the repo does not exist."""
    files: frozenset[str] = frozenset()

    @classmethod
    def claim(cls, api: HfApi, repo_id: str, *, tag: str, private: bool, repo_type: str = "model") -> "Destination":
        """Refuse a repo that holds anything but an earlier push of ours, known by its `tag`. Changes nothing."""
        with hub_failures(f"look at {repo_id}"):
            try:
                info = api.space_info(repo_id) if repo_type == "space" else api.model_info(repo_id)
            except RepositoryNotFoundError:
                return cls(api, repo_id, repo_type, tag, private)
            files = frozenset(file.rfilename for file in info.siblings or []) - {".gitattributes"}
            tags = info.tags or []
            if repo_type == "space" and tag not in tags:
                tags = [mark.value for mark in api.get_space_variables(repo_id).values() if mark.key == SPACE_MARK]
        if files and tag not in tags:
            raise CamoSpaceError(
                f"The {repo_type} repo {repo_id} exists, and this command did not make it (it has no tag {tag}). "
                "It was left as it is: use another name, or rename that repo."
            )
        if private and not info.private:
            raise CamoSpaceError(
                f"{repo_id} exists and is public, so a private push would not be private. "
                "Make it private in its settings on the Hub, or use another name."
            )
        return cls(api, repo_id, repo_type, tag, bool(info.private), info.sha, files)

    @cached_property
    def edited(self) -> frozenset[str]:
        """The files that someone added or changed since our last commit."""
        if not self.files:
            return frozenset()
        with hub_failures(f"read the history of {self.repo_id}"):
            history = self.api.list_repo_commits(self.repo_id, repo_type=self.repo_type, revision=self.head)
            ours = [commit.commit_id for commit in history if commit.title == COMMIT_TITLES[self.repo_type]]
            # The README that a new Space starts with is nobody's work.
            base = ours[0] if ours else history[-1].commit_id if self.repo_type == "space" else None
            return frozenset(path for path, _ in self._blobs(self.head) - self._blobs(base)) if base else self.files

    def _blobs(self, commit: str | None) -> set[tuple[str, str | None]]:
        look = self.api.space_info if self.repo_type == "space" else self.api.model_info
        info = look(self.repo_id, revision=commit, files_metadata=True)
        return {(file.rfilename, file.blob_id) for file in info.siblings or []}

    def check_keeps_edits(self, paths: Collection[str]) -> None:
        """`paths` are about to be written or deleted."""
        if lost := sorted(self.edited.intersection(paths)):
            raise WouldReplaceError(
                f"In {self.repo_id}, someone edited {list_some(lost)}, and that would be lost. "
                "It was left as it is: keep a copy of the edits, then add --replace."
            )

    def create(self, hardware: SpaceHardware | None = None) -> None:
        """Make the repo. One that appeared since we looked is an error, as it is not known to be ours."""
        space = self.repo_type == "space"
        self.api.create_repo(
            self.repo_id,
            repo_type=self.repo_type,
            private=self.private,
            space_sdk="gradio" if space else None,
            space_hardware=hardware,
            space_variables=[{"key": SPACE_MARK, "value": self.tag}] if space else None,
        )

    def commit(self, files: Mapping[str, bytes], delete: Collection[str] = ()) -> str:
        """Returns the new commit, or the present one if nothing differs."""
        # Not upload_folder, which may make several commits.
        operations = [CommitOperationAdd(path, content) for path, content in files.items()]
        deletions = [CommitOperationDelete(path) for path in sorted(delete)]
        try:
            with hub_failures(f"push to {self.repo_id}"):
                return self.api.create_commit(
                    self.repo_id,
                    [*operations, *deletions],
                    repo_type=self.repo_type,
                    commit_message=COMMIT_TITLES[self.repo_type],
                    parent_commit=self.head,
                ).oid
        except ValueError as error:
            said = " ".join(str(error).split())[:300]
            raise CamoSpaceError(f"The Hub refused the files for {self.repo_id}. Correct this: {said}") from error
