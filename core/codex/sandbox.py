"""Permission profiles: what a project's commands may touch, and what none may read."""

import functools
import os
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from codex_cli_bin import bundled_package_dir

from config.settings import Project, Settings
from core import git
from core.codex.history import sha256

# The login, other services' tokens, and the file in which a provider's key may be written.
CODEX_SECRETS = ("auth.json", ".credentials.json", ".env", "config.toml")
GIT_READ_ONLY = ("hooks", "config", "config.worktree", "commondir")
_READING = "-reading"


@dataclass(frozen=True)
class Sandbox:
    """How a project's threads are configured. The profile is named after its content, so a change shows."""

    folder: Path
    profile: str
    config: dict[str, Any]
    asks: bool
    """Whether the agent may ask to be let out."""

    def for_reading(self) -> "Sandbox":
        """Each thread is given both profiles, so a turn can change over without a reload."""
        return replace(self, profile=self.profile + _READING, asks=False)

    def turn_settings(self) -> dict[str, Any]:
        # The other policies run a command a second time, outside the sandbox, once it has failed inside.
        policy = "on-request" if self.asks else "never"
        return {"permissions": self.profile, "approvalPolicy": policy, "approvalsReviewer": "user"}

    def thread_settings(self, **config: object) -> dict[str, Any]:
        return {"cwd": str(self.folder), "config": self.config | config, **self.turn_settings()}


def config_folder_is_needed(settings: Settings, config_file: Path) -> Path | None:
    """Something in the config's folder that commands need, and that keeps the folder from being denied whole."""
    projects = (folder for project in settings.local_projects.values() for folder in project.folders)
    inside = f"{config_file.resolve().parent}".rstrip("/") + "/"  # as text, since each turn asks, for all projects
    needed = (*projects, settings.codex.home, *_machine_folders())
    return next((path for path in needed if f"{path}/".startswith(inside)), None)


@functools.cache
def _machine_folders() -> list[Path]:
    paths = (bundled_package_dir(), Path.home(), sys.prefix, tempfile.gettempdir(), "/etc", *os.get_exec_path())
    return [path.resolve() for path in map(Path, paths) if path.is_absolute()]


def secrets(settings: Settings, config_file: Path) -> list[Path]:
    real = config_file.resolve()
    paths = {
        settings.data_dir,
        real if config_folder_is_needed(settings, config_file) else real.parent,
        # Only those that exist: to deny a missing file, the sandbox would create it.
        *(path.resolve() for name in CODEX_SECRETS if (path := settings.codex.home / name).exists()),
        *(path.resolve() for path in _database_secrets(settings) if path.exists()),
    }
    return sorted(path for path in paths if not paths.intersection(path.parents))


def _database_secrets(settings: Settings) -> list[Path]:
    """Where PostgreSQL's client looks for passwords and keys."""
    named = [Path(path) for name in ("PGPASSFILE", "PGSERVICEFILE", "PGSSLKEY") if (path := os.environ.get(name))]
    usual = [Path.home() / name for name in (".pgpass", ".pg_service.conf", ".postgresql")]
    return named + usual if settings.database else []


def fallback_profile(settings: Settings, config_file: Path) -> dict[str, Any]:
    """For a thread that is loaded without a profile of its own, which Carryon itself never does."""
    return {
        "extends": ":read-only",
        "filesystem": dict.fromkeys(map(str, secrets(settings, config_file)), "deny"),
    }


async def for_project(project: Project, settings: Settings, config_file: Path) -> Sandbox:
    denied = secrets(settings, config_file)
    rules: dict[Path, str] = {}
    if project.writable:
        rules |= dict.fromkeys(project.writable_roots, "write")
        rules |= _pins((*denied, settings.codex.home, settings.shared_dir), project.folders)
        rules[settings.shared_dir] = "read"  # we write people's files there, and must meet no planted link
        rules[project.path] = "write"
        rules[settings.codex.home] = "read"  # its history is our evidence
    if project.writable and project.git_write:
        for store in await git.stores(project.path):
            rules[store] = "write"
            # Git runs what these name, and the user's own git runs outside the sandbox.
            rules |= {store / name: "read" for name in GIT_READ_ONLY if name == "hooks" or (store / name).exists()}
    rules |= dict.fromkeys(denied, "deny")
    permissions = {
        "extends": ":workspace" if project.writable else ":read-only",
        "network": {"enabled": project.network},
        "filesystem": {str(path): access for path, access in rules.items()},
    }
    reading = permissions | {"extends": ":read-only", "filesystem": dict.fromkeys(map(str, denied), "deny")}
    passed_on = {name: os.environ[name] for name in ("PATH", *project.env) if name in os.environ}
    config = {
        # Stated here, or Codex would write it into the user's own config.
        "projects": {str(project.path): {"trust_level": "trusted"}},
        "shell_environment_policy": {"inherit": "core", "set": passed_on},
    }
    # With the approvers in its name, a change of them reloads the thread, which forgets what was allowed before.
    profile = f"carryon-{sha256([permissions, reading, config, settings.approvers(project)])[:16]}"
    asks = settings.approvers(project) != "never"
    profiles = {f"permissions.{profile}": permissions, f"permissions.{profile}{_READING}": reading}
    return Sandbox(project.path, profile, config | profiles, asks)


@functools.lru_cache(maxsize=1024)
def _pins(denied: tuple[Path, ...], roots: tuple[Path, ...]) -> Mapping[Path, str]:
    """A deny is by path, so a command could get round it by renaming a folder above the secret.

    A folder with a rule of its own is a mount point, and cannot be renamed.
    """
    temporary = {Path(folder).resolve() for folder in ("/tmp", tempfile.gettempdir())}
    pins = {}
    for folder in (folder for secret in denied for folder in secret.parents):
        if any(folder.is_relative_to(root) for root in roots):
            pins[folder] = "write"
        elif temporary.intersection(folder.parents):
            pins[folder] = "read"
    return pins
