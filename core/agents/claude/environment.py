"""The variables of the relay, of Claude Code and of commands. Each gets fewer than the one before."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from config.settings import Settings
from core.sandbox import programs
from core.sandbox.package_tools import CERTIFICATE_VARIABLES, PROXY_VARIABLES

KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
SECRETS = (*KEYS, "ANTHROPIC_CUSTOM_HEADERS")
_FOR_A_SHELL = ("HOME", "LANG", "LC_ALL", "LC_CTYPE", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ", "USER")
_FOR_A_PROVIDER = (
    *("API_TIMEOUT_MS", "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", "CLAUDE_CODE_MAX_CONTEXT_TOKENS"),
    *("CLAUDE_CODE_MAX_OUTPUT_TOKENS", "CLAUDE_CODE_MAX_RETRIES"),
)


def of_relay(settings: Settings) -> dict[str, str]:
    names = {*_FOR_A_SHELL, *_FOR_A_PROVIDER, *PROXY_VARIABLES, *CERTIFICATE_VARIABLES, *settings.claude.env}
    env = {name: value for name, value in os.environ.items() if name in names or name.startswith("ANTHROPIC_")}
    return env | {"PATH": programs.search_path(settings), "PYTHONPATH": str(Path(__file__).parents[3])}


def of_commands(relays: Mapping[str, str]) -> dict[str, str]:
    return {name: relays[name] for name in _FOR_A_SHELL if name in relays}


def provider(env: Mapping[str, str]) -> str:
    """Return the provider's host. The rest of its address may hold a secret."""
    with contextlib.suppress(ValueError):
        return urlsplit(env.get("ANTHROPIC_BASE_URL", "")).hostname or "api.anthropic.com"
    return "named in ANTHROPIC_BASE_URL"
