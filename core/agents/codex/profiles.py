"""A project's boundary as Codex's permission profiles, and the other settings that keep a thread inside it."""

import asyncio
import contextlib
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from config.settings import Settings
from core.agents.codex.home import Home
from core.agents.types import Access
from core.digest import sha256
from core.sandbox import boundary, programs, shared_folder, untrusted_files
from core.sandbox.boundary import CannotConfine
from core.sandbox.repository import protection, tracking
from core.workspace import git

START_FOLDER = "/"
"""Where each thread is loaded. Its turns then name the project's folder.

Codex takes its config from the first and AGENTS.md from the second. Loaded in the project itself, it would either obey
the repository's own config, which can start programs outside the sandbox, or ignore AGENTS.md as well.
"""
MODEL_KEYS = ("model", "model_reasoning_effort", "model_reasoning_summary", "model_verbosity")
"""These are all that is taken from a project's .codex/config.toml."""
MAX_CONFIG_BYTES = 1024 * 1024

_READING = "-reading"


@dataclass(frozen=True)
class Sandbox:
    """How a project's threads are configured. The profile is named after its content, so a change shows."""

    access: Access
    network: bool
    profile: str
    config: dict[str, Any]
    asks: bool
    """Whether the agent may ask to be let out."""

    @property
    def folder(self) -> Path:
        return self.access.folder

    def for_reading(self) -> "Sandbox":
        """Each thread is given both profiles, so a turn can change over without a reload."""
        return replace(self, profile=self.profile + _READING, asks=False)

    def with_config(self, more: Mapping[str, object]) -> "Sandbox":
        return replace(self, config={**self.config, **more})

    def turn_settings(self) -> dict[str, Any]:
        # The other policies run a command a second time, outside the sandbox, once it has failed inside.
        policy = "on-request" if self.asks else "never"
        where = {"cwd": str(self.folder), "permissions": self.profile}
        return where | {"approvalPolicy": policy, "approvalsReviewer": "user"}

    def thread_settings(self, **config: object) -> dict[str, Any]:
        return self.turn_settings() | {"cwd": START_FOLDER, "config": self.config | config}


async def for_project(settings: Settings, config_file: Path, name: str, folder: Path | None = None) -> Sandbox:
    """`folder` is a session's worktree. Raises CannotConfine, GitFailed or CannotStart."""
    project = settings.projects[name]
    folder = folder or project.path
    try:
        access, home, search_path = await asyncio.to_thread(_set_up, settings, config_file, name, folder)
    except OSError as error:
        raise CannotConfine(f"{error.filename or folder} cannot be used: {error.strerror or error}.") from None
    if project.writable:
        access = replace(access, protected=(*access.protected, *await protection.paths(settings, folder)))
    passed_on = {name: os.environ[name] for name in project.env if name in os.environ}
    passed_on |= {"PATH": search_path, "SKILLS_COPY": str(_skills_folder(settings))}
    config = {
        # Stated here, or Codex would write it into the user's own config.
        "projects": {START_FOLDER: {"trust_level": "trusted"}, str(folder): {"trust_level": "untrusted"}},
        "shell_environment_policy": {"inherit": "core", "set": passed_on},
        "allow_login_shell": False,  # which would replace PATH
        # In the project's folder, `npx` or `python -m` would run the agent's files in place of the server.
        "mcp_servers": {server: {"cwd": str(settings.data_dir / "mcp")} for server in home.servers_without_a_folder},
    }
    # With the approvers in its name, a change of them reloads the thread, which forgets what was allowed before.
    mark = sha256([repr(access), project.network, config, settings.approvers(project)])
    profile = f"carryon-{mark[:16]}"
    profiles = {
        f"permissions.{profile}": permissions(access, project.network),
        f"permissions.{profile}{_READING}": permissions(replace(access, writable=()), project.network),
    }
    asks = settings.approvers(project) != "never"
    return Sandbox(access, project.network, profile, _model_of(folder) | config | profiles, asks)


def as_it_stands(settings: Settings, config_file: Path, name: str) -> Access:
    """Return what a project's commands may not read, for a probe that creates and changes nothing."""
    folder, home = settings.projects[name].path, Home.read(settings.codex.home)
    return replace(boundary.access(settings, config_file, name, folder, home.private), writable=())


def copy_skills(settings: Settings) -> None:
    Home.read(settings.codex.home).copy_skills(_skills_folder(settings))


def _skills_folder(settings: Settings) -> Path:
    return settings.shared_dir / "skills"


def fallback_profile(settings: Settings, config_file: Path) -> dict[str, Any]:
    """For a thread that is loaded without a profile of its own, which Carryon never gives a turn."""
    hidden = boundary.outermost({*boundary.secrets(settings, config_file), settings.codex.home})
    return permissions(Access(Path(START_FOLDER), (), (), tuple(sorted(hidden))), network=False)


def permissions(access: Access, network: bool) -> dict[str, Any]:
    temporary = {":slash_tmp": "write", ":tmpdir": "write"} if access.writable else {}
    # A plain key is read as a pattern if it has a bracket or a wildcard. The key of a table never is.
    paths = {str(path): {".": rule} for path, rule in rules(access).items()}
    return {"extends": ":read-only", "network": {"enabled": network}, "filesystem": temporary | paths}


def rules(access: Access) -> dict[Path, str]:
    """Return the rule of each path that needs one.

    A rule holds for a path, so a command could get round it by renaming a folder above that path. A folder with a rule
    of its own is a mount point and cannot be renamed, so each writable folder on the way gets one.
    """
    wanted = dict.fromkeys(access.writable, "write") | dict.fromkeys(access.protected, "read")
    wanted |= dict.fromkeys(access.hidden, "deny")
    temporary = programs.temporary_folders() if access.writable else ()
    found: dict[Path, str] = {}
    inside: dict[Path, str] = {}  # what commands can do in each folder on the way
    for path in sorted(set(wanted).union(*map(boundary.ancestors, wanted)), key=lambda path: path.parts):
        around = "temporary" if path in temporary else inside.get(path.parent, "read")
        changeable = around in ("write", "temporary")
        if wanted.get(path) in ("write", "deny") and around != "deny":
            found[path] = wanted[path]
        elif path in wanted and (changeable or path in access.writable):
            found[path] = "read"
        elif changeable and path not in temporary and path.is_dir():
            found[path] = "write" if around == "write" else "read"
        inside[path] = found.get(path, around)
    return found


def _set_up(settings: Settings, config_file: Path, name: str, folder: Path) -> tuple[Access, Home, str]:
    """Create what the sandbox needs, and look up what it is to hide."""
    project, search_path = settings.projects[name], os.environ.get("PATH", os.defpath)
    shared_folder.create(settings)
    if (home := Home.read(settings.codex.home)).servers_without_a_folder:
        (settings.data_dir / "mcp").mkdir(exist_ok=True)
    if project.writable and project.git_write and (stores := git.stores(folder)):
        protection.seal(stores)
        if stand_in := tracking.install(settings):
            search_path = f"{stand_in}{os.pathsep}{search_path}"
    return boundary.access(settings, config_file, name, folder, home.private), home, search_path


def _model_of(folder: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError, RecursionError):
        own = tomllib.loads(untrusted_files.read(folder / ".codex" / "config.toml", MAX_CONFIG_BYTES).decode())
        return {key: own[key] for key in MODEL_KEYS if isinstance(own.get(key), str)}
    return {}
