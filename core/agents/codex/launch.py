"""How the app-server is started: its flags and its environment. The user's Codex config is never edited."""

import contextlib
import os
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from config.settings import ENV_PREFIX, Settings
from core.agents.codex import features, hooks, one_shot, profiles, program
from core.agents.codex.home import Home
from core.agents.codex.one_shot import OneShot
from core.agents.errors import AgentError, CannotStart
from core.digest import sha256
from core.sandbox import programs

FALLBACK_PROFILE = "carryon"
ALLOWED_VARIABLES = (
    *("HOME", "LANG", "LC_ALL", "LC_CTYPE", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ", "USER"),
    *("ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "all_proxy", "http_proxy", "https_proxy", "no_proxy"),
    *("CODEX_CA_CERTIFICATE", "SSL_CERT_DIR", "SSL_CERT_FILE"),
    *("DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"),  # A login that is kept in the keyring needs these.
)
PINNED = {
    # `completed` sets all features. These matter already in the short-lived Codex that it asks for their names.
    "features.hooks": True,
    "features.apps": False,
    "features.plugins": False,
    # Otherwise an idle thread is unloaded, and its terminals killed, a minute after Carryon goes away.
    "thread_unload_delay_secs": 365 * 24 * 3600,
    "default_permissions": FALLBACK_PROFILE,
}


@dataclass(frozen=True)
class Launch:
    flags: dict[str, Any]
    env: dict[str, str]
    cwd: Path

    @classmethod
    def plan(cls, settings: Settings, config_file: Path, hook: str) -> Self:
        witness = [{"hooks": [{"type": "command", "command": hook}]}]
        flags = PINNED | {f"hooks.{event}": witness for event in hooks.EVENTS}
        flags[f"permissions.{FALLBACK_PROFILE}"] = profiles.fallback_profile(settings, config_file)
        names = (*ALLOWED_VARIABLES, *settings.codex.env, *Home.read(settings.codex.home).provider_variables)
        env = {name: os.environ[name] for name in names if name in os.environ and not name.startswith(ENV_PREFIX)}
        env |= {"CODEX_HOME": str(settings.codex.home), "PATH": programs.search_path(settings)}
        # Codex runs `git status` outside the sandbox at each turn, only to describe the workspace to its provider.
        # With this, its git finds no repository. Commands and MCP servers do not inherit the variable.
        return cls(flags, env | {"GIT_DIR": os.devnull}, Path(profiles.START_FOLDER))

    @property
    def sha256(self) -> str:
        return sha256([version("openai-codex-cli-bin"), self.argv("stdio://"), self.env])

    def argv(self, listen: str) -> list[str]:
        return [program.path(), "app-server", "--listen", listen, *program.as_arguments(self.flags)]

    async def completed(self) -> Self:
        """Add what only Codex can say: the names of its features, and the hashes without which it skips our hooks."""
        async with self.asking() as codex:
            listed = await codex.call("hooks/list", cwds=[str(self.cwd)])
            switches = await features.switches(codex)
        ours = [hook for hook in listed["data"][0]["hooks"] if hook["source"] == "sessionFlags"]
        state = {hook["key"]: {"trusted_hash": hook["currentHash"], "enabled": True} for hook in ours}
        return replace(self, flags=self.flags | switches | {"hooks.state": state})

    @contextlib.asynccontextmanager
    async def one_shot(self, mark: str) -> AsyncIterator[OneShot]:
        async with contextlib.AsyncExitStack() as stack:
            try:
                codex = await stack.enter_async_context(
                    one_shot.started(self.argv("stdio://"), self.env, self.cwd, mark)
                )
            except AgentError as error:
                raise CannotStart(explain_exit(self.env["CODEX_HOME"], str(error))) from error
            yield codex

    @contextlib.asynccontextmanager
    async def asking(self) -> AsyncIterator[OneShot]:
        async with self.one_shot(mark=program.path()) as codex:
            try:
                yield codex
            except AgentError as error:
                raise CannotStart(explain_exit(self.env["CODEX_HOME"], str(error))) from error


def explain_exit(home: str | Path, output: str) -> str:
    return f"Codex did not start. Check {home}/config.toml. It said: {output.strip()[-1000:]}"
