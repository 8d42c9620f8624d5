"""Whether a token may write under a name, asked before anything is built or uploaded."""

from typing import Any

from huggingface_hub import HfApi, get_token

from camo_space.errors import CamoSpaceError
from camo_space.hub.client import Token, hub_client
from camo_space.hub.failures import hub_failures


def writer(owner: str, token: Token) -> HfApi:
    """A client that may write under `owner`, a user or an organisation."""
    # A signed-out visitor must never fall back to the machine's token.
    token = get_token() if token is None else token
    if not token:
        raise CamoSpaceError(
            "Publishing needs a Hugging Face account, and you are not signed in. "
            "Sign in first: in a terminal, run `hf auth login` or set HF_TOKEN to a token that may write."
        )
    api = hub_client(token)
    with hub_failures("check the token"):
        account = api.whoami()
    names = [account["name"], *(org["name"] for org in account.get("orgs", []) if org.get("roleInOrg") != "read")]
    if owner.lower() not in map(str.lower, names):
        raise CamoSpaceError(
            f"You are signed in as {account['name']}, who cannot write under {owner}. Use {' or '.join(names)}."
        )
    if _reads_only(account.get("auth", {}).get("accessToken", {})):
        raise CamoSpaceError(
            f"The token of {account['name']} may only read. Make one that may write at "
            f"{api.endpoint}/settings/tokens, then run `hf auth login`."
        )
    return api


def _reads_only(token: dict[str, Any]) -> bool:
    if token.get("role") == "fineGrained":
        scopes = token.get("fineGrained", {}).get("scoped", [])
        return not any("write" in permission for scope in scopes for permission in scope.get("permissions", []))
    return token.get("role") == "read"
