"""The one place that knows which adapters exist.

An adapter is imported only when it is asked for, so that commands which need no agent start quickly.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from core.agents.base import Agent, AgentConfig
from core.agents.types import Ability, Advice, CallKind, ProcessSpec


@dataclass(frozen=True)
class _Adapter:
    """The parts of an adapter are named as `module:attribute`, within its package."""

    label: str
    spool: str
    """This is the witness's folder in `data_dir`. It must not change, since a runtime outlives an upgrade."""
    agent: str
    kind_of: str


_ADAPTERS = {
    "codex": _Adapter("Codex", "witness", "agent:CodexAgent", "hooks:kind_of"),
    "claude": _Adapter("Claude Code", "claude-witness", "agent:ClaudeAgent", "tools:kind_of"),
}
NAMES = tuple(_ADAPTERS)


def create(config: AgentConfig, name: str) -> Agent:
    """This starts nothing. It works even if the agent is not installed, which then raises `CannotStart` when used."""
    agent: Agent = _part(name, _ADAPTERS[name].agent)(config)
    return agent


def create_all(config: AgentConfig) -> dict[str, Agent]:
    return {name: create(config, name) for name in NAMES}


def label(name: str) -> str:
    """Return the name that people see, such as "Codex"."""
    return _ADAPTERS[name].label


def spool(name: str) -> str:
    return _ADAPTERS[name].spool


def lacks(name: str) -> Collection[Ability]:
    lacking: Collection[Ability] = _part(name, _ADAPTERS[name].agent).lacks
    return lacking


def advice(name: str) -> Advice:
    found: Advice = _part(name, _ADAPTERS[name].agent).advice
    return found


def check_installed(name: str) -> None:
    """Raise `CheckFailed` if the agent's program is missing. Its fix is the command that installs it."""
    _part(name, "program:path")()


def version(name: str) -> str:
    """Return the version of the agent's program, without running it. Raise `CheckFailed` if it is missing."""
    found: str = _part(name, "program:version")()
    return found


def kind_of(name: str) -> Callable[[str], CallKind]:
    """Return what says what a tool in the stored witness records does. The audit needs no agent's settings for it."""
    function: Callable[[str], CallKind] = _part(name, _ADAPTERS[name].kind_of)
    return function


def program_folders() -> list[Path]:
    """Return where the agents are installed. They run outside the sandbox, so no command may write there."""
    return [folder for name in NAMES if (folder := _part(name, "program:folder")())]


def login(home: Path, options: Sequence[str]) -> ProcessSpec:
    """Return the process with which a person logs in to Codex. Its variables are to be added to that person's own."""
    from core.agents.codex import program

    return ProcessSpec((program.path(), "login", *options), {"CODEX_HOME": str(home)}, Path.cwd())


def _part(name: str, part: str) -> Any:
    return resolve_name(f"core.agents.{name}.{part}")
