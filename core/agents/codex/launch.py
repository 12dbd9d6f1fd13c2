"""How the app-server is started: its flags and its environment. The user's Codex config is never edited."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from config.settings import Settings
from core.agents.codex import environment, features, hooks, one_shot, profiles, program, user_config
from core.agents.codex.home import Home
from core.agents.codex.login import Login
from core.agents.codex.one_shot import OneShot
from core.agents.errors import AgentError, CannotStart
from core.digest import sha256

FALLBACK_PROFILE = "carryon"
PINNED = {
    # `completed` sets all features. These matter already in the short-lived Codex that it asks for their names.
    "features.hooks": True,
    **user_config.QUIET,
    # It is off by default. The progress card shows the plan, and its open steps tell of work that was not reported.
    "tools.update_plan.enabled": True,
    # Otherwise an idle thread is unloaded, and its terminals killed, a minute after Carryon goes away.
    "thread_unload_delay_secs": 365 * 24 * 3600,
    "default_permissions": FALLBACK_PROFILE,
}


@dataclass(frozen=True)
class Launch:
    flags: dict[str, Any]
    env: dict[str, str]
    cwd: Path
    login: Login

    @classmethod
    def plan(cls, settings: Settings, config_file: Path, hook: str) -> Self:
        witness = [{"hooks": [{"type": "command", "command": hook}]}]
        flags = PINNED | {f"hooks.{event}": witness for event in hooks.EVENTS}
        flags[f"permissions.{FALLBACK_PROFILE}"] = profiles.fallback_profile(settings, config_file)
        env = environment.of(settings, Home.read(settings).variables)
        return cls(flags, env, Path(profiles.START_FOLDER), Login.read(settings.codex.home))

    @property
    def sha256(self) -> str:
        return sha256([version("openai-codex-cli-bin"), self.argv("stdio://"), self.env, self.login.digest])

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
                raise CannotStart(program.explain_exit(self.env["CODEX_HOME"], str(error))) from error
            yield codex

    @contextlib.asynccontextmanager
    async def asking(self) -> AsyncIterator[OneShot]:
        async with self.one_shot(mark=program.path()) as codex:
            try:
                yield codex
            except AgentError as error:
                raise CannotStart(program.explain_exit(self.env["CODEX_HOME"], str(error))) from error
