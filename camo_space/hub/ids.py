"""Names of Hub repos, as people type or paste them."""

import re
from dataclasses import dataclass

from camo_space.errors import CamoSpaceError

# The client's own rules for a name, which a small install must know without the client.
_NAME = r"\w(?:[\w.-]{0,94}\w)?"
_TYPED = re.compile(
    rf"(?:(?:https?://)?(?:huggingface\.co|hf\.co)/)?(?P<repo>{_NAME}/{_NAME})"
    r"(?:(?:@|/tree/|/commit/)(?P<revision>\w[\w.-]{0,99}(?:/\w[\w.-]{0,99}){0,3}))?/?",
    re.ASCII,
)


@dataclass(frozen=True)
class HubId:
    """A repo on the Hub. Unlike a string, it is never taken for a folder."""

    repo: str
    revision: str | None = None

    @classmethod
    def parse(cls, text: str) -> "HubId":
        """Read `owner/repo[@revision]`, or the repo's address."""
        match = _TYPED.fullmatch(text.strip())
        if match is None or re.search(r"--|\.\.|\.git$", match["repo"]):
            raise CamoSpaceError(f"{text[:200]!r} is not a Hub id. Write it as owner/repo or owner/repo@revision.")
        return cls(match["repo"], match["revision"])

    @property
    def owner(self) -> str:
        return self.repo.partition("/")[0]

    @property
    def url(self) -> str:
        from huggingface_hub import constants

        return f"{constants.ENDPOINT}/{self.repo}"

    def __str__(self) -> str:
        return f"{self.repo}@{self.revision}" if self.revision else self.repo
