"""A project's boundary as Codex's permission profiles, and the other settings that keep a thread inside it."""

import contextlib
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from config.settings import Settings
from core.agents.codex import proxy
from core.agents.codex.home import Home
from core.agents.types import Access, Sandbox
from core.digest import sha256
from core.sandbox import boundary, mounts, untrusted_files

START_FOLDER = "/"
"""Each thread is loaded here. Its turns then name the project's folder.

Codex takes its config from the first and AGENTS.md from the second. Loaded in the project itself, it would either obey
the repository's own config, which can start programs outside the sandbox, or ignore AGENTS.md as well.
"""
MODEL_KEYS = ("model", "model_reasoning_effort", "model_reasoning_summary", "model_verbosity")
"""These are all that is taken from a project's .codex/config.toml."""
MAX_CONFIG_BYTES = 1024 * 1024

_READING, _OPEN = "-reading", "-open"
_WITH_PROXY = "carryon-hosts-"


@dataclass(frozen=True)
class Profile:
    """How a project's threads are configured. It is named after its content, so that a change shows."""

    name: str
    folder: Path
    config: dict[str, Any]
    may_ask: bool
    """The agent may ask to be let out of the sandbox."""
    download_hosts: tuple[str, ...] = ()

    def for_reading(self) -> "Profile":
        """Each thread is given both profiles, so a turn can change over without a reload."""
        return replace(self, name=self.name + _READING, may_ask=False)

    def turn_settings(self) -> dict[str, Any]:
        # The other policies run a command a second time, outside the sandbox, once it has failed inside.
        policy = "on-request" if self.may_ask else "never"
        where = {"cwd": str(self.folder), "permissions": self.name}
        return where | {"approvalPolicy": policy, "approvalsReviewer": "user"}

    def thread_settings(self, **config: object) -> dict[str, Any]:
        return self.turn_settings() | {"cwd": START_FOLDER, "config": self.config | config}


def of(sandbox: Sandbox, settings: Settings, switches: Mapping[str, bool]) -> Profile:
    access, for_servers = sandbox.access, settings.data_dir / "mcp"
    home = Home.read(settings)
    if servers := home.servers_without_a_folder:
        for_servers.mkdir(exist_ok=True)
    config = {
        # If this were not stated here, Codex would write it into the user's own config.
        "projects": {START_FOLDER: {"trust_level": "trusted"}, str(access.folder): {"trust_level": "untrusted"}},
        "shell_environment_policy": {"inherit": "core", "set": variables(sandbox, settings)},
        "allow_login_shell": False,  # A login shell would replace PATH.
        # In the project's folder, `npx` or `python -m` would run the agent's files in place of the server.
        "mcp_servers": {server: {"cwd": str(for_servers)} for server in servers},
    }
    # With the approvers in its name, a change of them reloads the thread, which forgets what was allowed before.
    hosts = sandbox.download_hosts
    own = permissions(access, sandbox.network, hosts)
    digest = sha256([repr(access), own["network"], config, sandbox.approvers, home.connections])[:16]
    name = (_WITH_PROXY if hosts else "carryon-") + digest
    named: dict[str, Any] = {
        f"permissions.{name}": own,
        f"permissions.{name}{_READING}": permissions(replace(access, writable=()), sandbox.network, hosts),
    }
    if hosts:
        # Codex updates its proxy only if the rules for files differ too. This rule allows nothing new.
        every_host = {"network": proxy.network(proxy.EVERY_HOST), "filesystem": {":minimal": "read"}}
        named |= {f"permissions.{name}{_OPEN}": {"extends": name, **every_host}, **proxy.switch(hosts)}
    whole = {**model_of(access.folder), **config, **switches, **named}
    return Profile(name, access.folder, whole, sandbox.approvers != "never", hosts)


def usual(name: str) -> str:
    """Return the name of the profile of which this one may be a variant."""
    return name.removesuffix(_READING).removesuffix(_OPEN)


def opened(name: str) -> str | None:
    """Return the name of the variant whose proxy allows every host, or None if the profile has no proxy."""
    return usual(name) + _OPEN if name.startswith(_WITH_PROXY) else None


def variables(sandbox: Sandbox, settings: Settings) -> dict[str, str]:
    return {**sandbox.env, "SKILLS_COPY": str(_skills_folder(settings))}


def copy_skills(settings: Settings) -> None:
    Home.read(settings).copy_skills(_skills_folder(settings))


def _skills_folder(settings: Settings) -> Path:
    return settings.shared_dir / "skills"


def fallback_profile(settings: Settings, config_file: Path) -> dict[str, Any]:
    """This serves a thread that is loaded without a profile of its own. Carryon never gives such a thread a turn."""
    hidden = boundary.outermost({*boundary.secrets(settings, config_file), settings.codex.home})
    return permissions(Access(Path(START_FOLDER), (), (), tuple(sorted(hidden))), network=False)


def permissions(access: Access, network: bool, hosts: Sequence[str] = ()) -> dict[str, Any]:
    """A profile with `hosts` must only be used together with `proxy.switch`."""
    temporary = {":slash_tmp": "write", ":tmpdir": "write"} if access.writable else {}
    # A plain key is read as a pattern if it has a bracket or a wildcard. The key of a table never is.
    paths = {str(path): {".": rule} for path, rule in mounts.rules(access).items()}
    reach = proxy.network(hosts) if hosts else {"enabled": network}
    return {"extends": ":read-only", "network": reach, "filesystem": temporary | paths}


def model_of(folder: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError, RecursionError):
        own = tomllib.loads(untrusted_files.read(folder / ".codex" / "config.toml", MAX_CONFIG_BYTES).decode())
        return {key: own[key] for key in MODEL_KEYS if isinstance(own.get(key), str)}
    return {}
