"""Noticing that the user has changed their login. Codex reads it only when it starts."""

import contextlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from core.agents.codex.rpc import Caller
from core.agents.codex.user_config import content
from core.agents.errors import Refused
from core.digest import sha256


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
        key = account = None
        with contextlib.suppress(ValueError, AttributeError):
            stored = json.loads(content(home / "auth.json") or "{}")
            key, account = stored.get("OPENAI_API_KEY"), (stored.get("tokens") or {}).get("account_id")
            alone = {name for name, value in stored.items() if value} <= {"auth_mode", "OPENAI_API_KEY"}
            key, account = (key, None) if alone and isinstance(key, str) else (None, [key, account])
        dotenv = (content(home / ".env") or b"").decode(errors="replace")
        names = re.findall(r"^\s*(?:export\s+)?(\w+)\s*=\s*\S", dotenv, re.MULTILINE)
        return cls(sha256([key, account, dotenv]), key, frozenset(names))


async def give_key(codex: Caller, key: str) -> None:
    """Have a running Codex use this key. It saves the key to `auth.json`, which has it already."""
    with contextlib.suppress(Refused):  # The turn then fails, and the chat is told to look at the login.
        now = await codex.call("getAuthStatus", includeToken=True, refreshToken=False)
        if now["requiresOpenaiAuth"] and now["authToken"] != key:
            await codex.call("account/login/start", type="apiKey", apiKey=key)
