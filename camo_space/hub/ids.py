"""Names of Hub repos, as people type or paste them."""

import re
from dataclasses import dataclass

from huggingface_hub import constants
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id

from camo_space.errors import CamoSpaceError

_TYPED = re.compile(
    r"(?:(?:https?://)?(?:huggingface\.co|hf\.co)/)?(?P<repo>[^/@]+/[^/@]+)"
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
        refusal = f"{text[:200]!r} is not a Hub id. Write it as owner/repo or owner/repo@revision."
        match = _TYPED.fullmatch(text.strip())
        if match is None or not text.isascii():
            raise CamoSpaceError(refusal)
        try:
            validate_repo_id(match["repo"])
        except HFValidationError as error:
            raise CamoSpaceError(refusal) from error
        return cls(match["repo"], match["revision"])

    @property
    def owner(self) -> str:
        return self.repo.partition("/")[0]

    @property
    def url(self) -> str:
        return f"{constants.ENDPOINT}/{self.repo}"

    def __str__(self) -> str:
        return f"{self.repo}@{self.revision}" if self.revision else self.repo
