"""The variables that Codex gets. It gets no others, and its commands get fewer still."""

import os
from collections.abc import Iterable

from config.settings import ENV_PREFIX, Settings
from core.sandbox import programs

ALLOWED_VARIABLES = (
    *("HOME", "LANG", "LC_ALL", "LC_CTYPE", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ", "USER"),
    *("ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "all_proxy", "http_proxy", "https_proxy", "no_proxy"),
    *("CODEX_CA_CERTIFICATE", "SSL_CERT_DIR", "SSL_CERT_FILE"),
    *("DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"),  # A login that is kept in the keyring needs these.
)


def of(settings: Settings, more: Iterable[str] = ()) -> dict[str, str]:
    names = (*ALLOWED_VARIABLES, *settings.codex.env, *more)
    env = {name: os.environ[name] for name in names if name in os.environ and not name.startswith(ENV_PREFIX)}
    env |= {"CODEX_HOME": str(settings.codex.home), "PATH": programs.search_path(settings)}
    # Codex runs `git status` outside the sandbox at each turn, only to describe the workspace to its provider.
    # With this, its git finds no repository. Commands and MCP servers do not inherit the variable.
    return env | {"GIT_DIR": os.devnull}
