"""What went wrong with the Hub, in words that a user can act on."""

import contextlib
import json
from collections.abc import Iterator

import httpx2
from huggingface_hub import errors

from camo_space.errors import CamoSpaceError

# A proxy's or a network's sign-in page, in place of the Hub's reply, fails as JSON.
HUB_ERRORS = (httpx2.HTTPError, OSError, json.JSONDecodeError, errors.RevisionResolutionError)


def status_of(error: BaseException) -> int | None:
    """The HTTP status of the Hub's reply; None when there was none."""
    return error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None


def is_outage(error: BaseException) -> bool:
    """Whether the Hub gave no verdict, as opposed to a refusal."""
    status = status_of(error)
    return status is None or status == 429 or status >= 500


def server_words(error: BaseException) -> str:
    said = " ".join((getattr(error, "server_message", None) or "").split())
    return f' The Hub said: "{said[:300]}"' if said else ""


def _explain(error: BaseException) -> str:
    status = status_of(error)
    if isinstance(error, errors.HFValidationError):
        return "that is neither a folder nor a Hub id. Check the spelling."
    if isinstance(error, errors.GatedRepoError):
        return "it is gated. Accept its terms on its Hub page, then sign in (`hf auth login`)."
    if isinstance(error, errors.RevisionNotFoundError):
        return "that revision does not exist. Name a branch, tag or commit of the repo, or leave out the @ part."
    if isinstance(error, errors.RepositoryNotFoundError):
        # The Hub answers alike for both, so that private names stay secret.
        if status == 401:
            return (
                "it does not exist, or it is private. Check the spelling; if it is private, sign in (`hf auth login`)."
            )
        return (
            "it does not exist, or it is private and your account has no access. Check the spelling, or ask its owner."
        )
    if status == 401:
        return "the Hub rejected the token, which is wrong or has expired. Sign in again (`hf auth login`)."
    if status in (402, 403):
        return (
            f"the Hub forbids it ({status}). Check the token's permissions and the account's plan.{server_words(error)}"
        )
    if status == 429:
        return "the Hub's rate limit was reached. Try again in five minutes."
    if status in (409, 412):
        return "someone else changed the repo at the same moment. Look at it, then try again."
    if status is not None:
        return f"the Hub answered with error {status}. Try again later.{server_words(error)}"
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "the Hub is unreachable because offline mode is on. Unset HF_HUB_OFFLINE."
    if isinstance(error, httpx2.RemoteProtocolError | httpx2.ReadError | httpx2.WriteError | RecursionError):
        # The client resumes a download by calling itself, as often as some bytes still arrive.
        return "the connection to the Hub was cut off. Try again."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}. Check the disk that holds the Hugging Face cache."
    return "the Hub is unreachable. Check the internet connection and try again."


@contextlib.contextmanager
def hub_failures(attempt: str) -> Iterator[None]:
    """Turn the client's errors into "Could not <attempt>: <why>"."""
    try:
        yield
    except (*HUB_ERRORS, errors.DryRunError, errors.HFValidationError) as error:
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError | errors.DryRunError) else None
        raise CamoSpaceError(f"Could not {attempt}: {_explain(cause or error)}") from error
    except RuntimeError as error:
        # A large file's failed transfer arrives wrapped, from LFS, or bare, from Xet.
        raise CamoSpaceError(f"Could not {attempt}: {_explain(error.__cause__ or error)}") from error
