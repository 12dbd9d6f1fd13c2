"""How the app-server is started: its flags and its environment. The user's Codex config is never edited."""

import contextlib
import json
import os
import tomllib
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from codex_cli_bin import bundled_codex_path

from config.settings import ENV_PREFIX, Settings
from core.codex import sandbox, trial, witness
from core.codex.history import NativeTurn, sha256
from core.codex.rpc import CodexError
from core.codex.trial import Trial

FALLBACK_PROFILE = "carryon"
ALLOWED_VARIABLES = (
    *("HOME", "LANG", "LC_ALL", "LC_CTYPE", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ", "USER"),
    *(
        "ALL_PROXY",
        "HTTP_PROXY",
        "HTTPS_PROXY",
        "NO_PROXY",
        "all_proxy",
        "http_proxy",
        "https_proxy",
        "no_proxy",
    ),
    *("CODEX_CA_CERTIFICATE", "SSL_CERT_DIR", "SSL_CERT_FILE"),
    *("DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"),  # for a login that is kept in the keyring
)
PINNED = {
    "features.hooks": True,
    "features.default_mode_request_user_input": True,
    "features.request_permissions_tool": True,
    # These would start turns that nobody asked for, or do work in threads that the readback does not read.
    "features.goals": False,
    "features.multi_agent": False,
    "agents.enabled": False,
    # Otherwise a turn waits for ever on a provider that cannot be reached.
    "features.unbounded_connection_retries": False,
    # Otherwise an idle thread is unloaded, and its terminals killed, a minute after Carryon goes away.
    "thread_unload_delay_secs": 365 * 24 * 3600,
    "default_permissions": FALLBACK_PROFILE,
}


class CannotStart(CodexError):
    """There is no runtime, and none may run. The message says why, and how to fix it."""


@dataclass(frozen=True)
class Launch:
    flags: dict[str, Any]
    env: dict[str, str]
    cwd: Path

    @classmethod
    def plan(cls, settings: Settings, config_file: Path, hook: str) -> Self:
        hooks = [{"hooks": [{"type": "command", "command": hook}]}]
        flags = PINNED | {f"hooks.{event}": hooks for event in witness.EVENTS}
        flags[f"permissions.{FALLBACK_PROFILE}"] = sandbox.fallback_profile(settings, config_file)
        names = (*ALLOWED_VARIABLES, *settings.codex.env, *_provider_variables(settings.codex.home))
        env = {name: os.environ[name] for name in names if name in os.environ and not name.startswith(ENV_PREFIX)}
        return cls(flags, env | {"CODEX_HOME": str(settings.codex.home)}, Path("/"))

    @property
    def sha256(self) -> str:
        return sha256([version("openai-codex-cli-bin"), self.argv("stdio://"), self.env])

    def argv(self, listen: str) -> list[str]:
        flags = [part for key, value in self.flags.items() for part in ("-c", f"{key}={_toml(value)}")]
        return [str(bundled_codex_path()), "app-server", "--listen", listen, *flags]

    async def trusting_hooks(self) -> Self:
        """Codex skips a hook unless it is given that hook's hash, which only Codex can compute."""
        listed = await self._ask_once("hooks/list", cwds=[str(self.cwd)])
        ours = [hook for hook in listed["data"][0]["hooks"] if hook["source"] == "sessionFlags"]
        state = {hook["key"]: {"trusted_hash": hook["currentHash"], "enabled": True} for hook in ours}
        return replace(self, flags=self.flags | {"hooks.state": state})

    async def newest_turn(self, thread_id: str) -> NativeTurn | None:
        """Read from disk, without a runtime. Nothing is loaded, so nothing can run."""
        page = await self._ask_once("thread/turns/list", threadId=thread_id, limit=1, itemsView="full")
        return next(map(NativeTurn.parse, page["data"]), None)

    @contextlib.asynccontextmanager
    async def trial(self, mark: str) -> AsyncIterator[Trial]:
        async with contextlib.AsyncExitStack() as stack:
            try:
                codex = await stack.enter_async_context(trial.started(self.argv("stdio://"), self.env, self.cwd, mark))
            except CodexError as error:
                raise exited(self.env["CODEX_HOME"], str(error)) from error
            yield codex

    async def _ask_once(self, method: str, **params: object) -> Any:
        async with self.trial(mark=str(bundled_codex_path())) as codex:
            try:
                return await codex.call(method, **params)
            except CodexError as error:
                raise exited(self.env["CODEX_HOME"], str(error)) from error


def exited(home: str | Path, output: str) -> CannotStart:
    return CannotStart(f"Codex did not start. Check {home}/config.toml. It said: {output.strip()[-1000:]}")


def _provider_variables(home: Path) -> list[str]:
    """The variables from which the user's Codex config takes its providers' keys."""
    path = home / "config.toml"
    if not home.is_dir():
        raise CannotStart(f"There is no Codex home at {home}. Run `carryon login`, or correct codex.home.")
    try:
        providers = tomllib.loads(path.read_text("utf-8")).get("model_providers", {}) if path.exists() else {}
        named = [(table.get("env_key"), *table.get("env_http_headers", {}).values()) for table in providers.values()]
    except (OSError, ValueError) as error:
        raise CannotStart(f"Codex's config, {path}, cannot be read: {error}") from None
    except AttributeError:
        raise CannotStart(f"In Codex's config, {path}, each of model_providers must be a table.") from None
    return [name for names in named for name in names if isinstance(name, str)]


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
