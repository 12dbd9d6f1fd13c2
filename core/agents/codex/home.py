"""Codex's home folder: what commands may not read in it, and what Carryon must know of the config there."""

import contextlib
import filecmp
import shutil
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from core.agents.errors import CannotStart
from core.sandbox.untrusted_files import resolved

_NOT_PRIVATE = ("AGENTS.md", "AGENTS.override.md", "skills")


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
        """Return the variables from which the providers' keys are taken."""
        providers = self._tables("model_providers").values()
        named = [(table.get("env_key"), *dict(table.get("env_http_headers", {})).values()) for table in providers]
        return [name for names in named for name in names if isinstance(name, str)]

    @property
    def servers_without_a_folder(self) -> list[str]:
        """Return the MCP servers that Codex would start in the project's folder, outside the sandbox."""
        return [
            name for name, table in self._tables("mcp_servers").items() if "command" in table and "cwd" not in table
        ]

    @property
    def private(self) -> list[Path]:
        """Return the home, and the other places where its links and its config put the login and the conversations.

        The home is hidden whole. Codex replaces its databases' files at any time, which would lift a rule for one.
        """
        named = (self.config.get(key) for key in ("sqlite_home", "log_dir"))
        elsewhere = [self.path / Path(path).expanduser() for path in named if isinstance(path, str)]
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
        tables = self.config.get(key, {})
        if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
            raise CannotStart(f"In Codex's config, {self.path / 'config.toml'}, each of {key} must be a table.")
        return tables
