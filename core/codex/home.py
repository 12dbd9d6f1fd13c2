"""Codex's home folder: what commands may not read in it, and what Carryon must know of the config there."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from core.codex.rpc import CodexError
from core.untrusted_files import resolved

_READABLE = ("AGENTS.md", "AGENTS.override.md", "generated_images", "skills", "tmp")
_DATABASES = ("goals_1", "logs_2", "memories_1", "queue_1", "state_5", "thread_history_1")
# Codex may create these at any time, so they are hidden before they exist.
_PRIVATE = (
    *("auth.json", ".credentials.json", ".env", "config.toml"),
    *("sessions", "archived_sessions", "history.jsonl", "session_index.jsonl", "log", "memories"),
)
_DATABASE_FILES = tuple(f"{name}.sqlite{suffix}" for name in _DATABASES for suffix in ("", "-wal"))


class CannotStart(CodexError):
    """There is no runtime, and none may run. The message says why, and how to fix it."""


@dataclass(frozen=True)
class Home:
    path: Path
    config: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> Self:
        file = path / "config.toml"
        if not path.is_dir():
            raise CannotStart(f"There is no Codex home at {path}. Run `carryon login`, or correct codex.home.")
        try:
            return cls(path, tomllib.loads(file.read_text("utf-8")) if file.exists() else {})
        except (OSError, ValueError) as error:
            raise CannotStart(f"Codex's config, {file}, cannot be read: {error}") from None

    @property
    def provider_variables(self) -> list[str]:
        """The variables from which the providers' keys are taken."""
        providers = self._tables("model_providers").values()
        named = [(table.get("env_key"), *dict(table.get("env_http_headers", {})).values()) for table in providers]
        return [name for names in named for name in names if isinstance(name, str)]

    @property
    def servers_without_a_folder(self) -> list[str]:
        """The MCP servers that Codex would start in the project's folder, outside the sandbox."""
        return [
            name for name, table in self._tables("mcp_servers").items() if "command" in table and "cwd" not in table
        ]

    def private(self, beside_writable: bool) -> list[Path]:
        """Return the paths that hold the login, the config and the conversations.

        Inside a writable folder the sandbox cannot hide a path that does not exist, so all of the home is hidden
        there, its skills too.
        """
        names = {*_PRIVATE, *_DATABASE_FILES, *(it.name for it in self.path.iterdir() if not it.name.endswith("-shm"))}
        paths = [self.path / name for name in names.difference(_READABLE)]
        if isinstance(databases := self.config.get("sqlite_home"), str):
            paths += [self.path / Path(databases).expanduser() / name for name in _DATABASE_FILES]
        if isinstance(logs := self.config.get("log_dir"), str):
            paths.append(self.path / Path(logs).expanduser())
        real = {resolved(path) for path in paths}
        elsewhere = {path for path in real if not path.is_relative_to(self.path)}
        return sorted({*([self.path] if beside_writable else real - elsewhere), *filter(Path.exists, elsewhere)})

    def _tables(self, key: str) -> dict[str, dict[str, Any]]:
        tables = self.config.get(key, {})
        if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
            raise CannotStart(f"In Codex's config, {self.path / 'config.toml'}, each of {key} must be a table.")
        return tables
