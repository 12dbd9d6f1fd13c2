"""Codex's home folder: what commands may not read in it, and what Carryon must know of the config there."""

import contextlib
import filecmp
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from config.settings import Settings
from core.agents.codex import user_config
from core.agents.codex.login import Login
from core.agents.errors import CannotStart
from core.sandbox.untrusted_files import resolved

_NOT_PRIVATE = ("AGENTS.md", "AGENTS.override.md", "skills")
_LOCAL_SERVER = ("CODEX_OSS_BASE_URL", "CODEX_OSS_PORT")
_BUILT_IN_VARIABLES = {
    "openai": ("OPENAI_ORGANIZATION", "OPENAI_PROJECT"),
    "ollama": _LOCAL_SERVER,
    "lmstudio": _LOCAL_SERVER,
    "amazon-bedrock": (
        *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"),
        *("AWS_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION"),
    ),
}
"""Codex's config does not list these, since the providers are built in."""


@dataclass(frozen=True)
class Home:
    path: Path
    config: dict[str, Any]

    @classmethod
    def read(cls, settings: Settings) -> Self:
        """This may block, and raises `CannotStart` if Codex does not accept its config."""
        if not (path := settings.codex.home).is_dir():
            raise CannotStart(f"There is no Codex home at {path}. Run `carryon login`, or correct codex.home.")
        return cls(path, user_config.read(settings))

    @property
    def variables(self) -> list[str]:
        """Return the variables from which the providers and the MCP servers take their keys and settings."""
        names = list(_BUILT_IN_VARIABLES.get(self.config.get("model_provider") or "openai", ()))
        for table in (*self._tables("model_providers").values(), *self._tables("mcp_servers").values()):
            names += [table[key] for key in ("env_key", "bearer_token_env_var") if table.get(key)]
            names += (table.get("env_http_headers") or {}).values()
            names += [it if isinstance(it, str) else it["name"] for it in table.get("env_vars") or ()]
        return names

    @property
    def connections(self) -> dict[str, Any]:
        """Return the settings that say whom a thread talks to. Codex reads them only when it loads the thread."""
        return {key: self.config.get(key) for key in ("model_providers", "openai_base_url", "mcp_servers")}

    @property
    def key_in_file(self) -> str | None:
        return Login.read(self.path).api_key if self.config.get("cli_auth_credentials_store") == "file" else None

    @property
    def servers_without_a_folder(self) -> list[str]:
        """Return the MCP servers that Codex would start in the project's folder, outside the sandbox."""
        return [
            name for name, table in self._tables("mcp_servers").items() if table.get("command") and not table.get("cwd")
        ]

    @property
    def private(self) -> list[Path]:
        """Return the home, and the other places where its links and its config put the login and the conversations.

        The home is hidden whole. Codex replaces its databases' files at any time, which would lift a rule for one.
        """
        elsewhere = [Path(path) for key in ("sqlite_home", "log_dir") if (path := self.config.get(key))]
        links = [it for it in self.path.iterdir() if it.is_symlink() and it.name not in _NOT_PRIVATE]
        return [self.path, *map(resolved, (*elsewhere, *links))]

    def copy_skills(self, folder: Path) -> None:
        """Put the skills where commands can read them. One that cannot be copied does not keep the others back."""

        def copy_if_changed(source: str, copy: str) -> None:
            if not (Path(copy).exists() and filecmp.cmp(source, copy)):
                shutil.copy2(source, copy)

        with contextlib.suppress(OSError):
            shutil.copytree(self.path / "skills", folder, copy_function=copy_if_changed, dirs_exist_ok=True)

    def _tables(self, key: str) -> dict[str, dict[str, Any]]:
        return self.config.get(key) or {}
