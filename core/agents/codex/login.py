"""Noticing that the user has changed their login. Codex reads it only when it starts."""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, ValidationError

from core.agents.codex.rpc import Caller
from core.agents.codex.user_config import content
from core.agents.errors import Refused
from core.digest import sha256


class _Tokens(BaseModel):
    account_id: str | None = None


class _AuthFile(BaseModel, extra="allow"):
    auth_mode: str | None = None
    key: str | None = Field(default=None, alias="OPENAI_API_KEY")
    tokens: _Tokens | None = None


@dataclass(frozen=True, repr=False)
class Login:
    digest: str
    """It changes with the key or the account, and not when Codex renews a token."""
    api_key: str | None
    """It is None unless the key is all that `auth.json` holds."""
    variables: frozenset[str]
    """Codex takes these from the `.env` file in its home."""

    @classmethod
    def read(cls, home: Path) -> Self:
        try:
            stored = _AuthFile.model_validate_json(content(home / "auth.json") or "{}")
        except ValidationError:  # Codex takes such a file for no login.
            stored = _AuthFile()
        alone = not stored.tokens and not any((stored.model_extra or {}).values())
        dotenv = (content(home / ".env") or b"").decode(errors="replace")
        names = re.findall(r"^\s*(?:export\s+)?(\w+)\s*=\s*\S", dotenv, re.MULTILINE)
        digest = sha256([stored.auth_mode, stored.key, stored.tokens and stored.tokens.account_id, dotenv])
        return cls(digest, stored.key if alone else None, frozenset(names))


async def give_key(codex: Caller, key: str) -> None:
    """Have a running Codex use this key. It saves the key to `auth.json`, which has it already."""
    with contextlib.suppress(Refused):  # The turn then fails, and the chat is told to look at the login.
        now = await codex.call("getAuthStatus", includeToken=True, refreshToken=False)
        if now["requiresOpenaiAuth"] and now["authToken"] != key:
            await codex.call("account/login/start", type="apiKey", apiKey=key)
