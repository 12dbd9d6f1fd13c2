"""The one place that knows which adapters exist.

Each function imports its adapter when it is called, so that commands which need no agent start quickly.
"""

from collections.abc import Sequence
from pathlib import Path

from core.agents.base import Agent, AgentConfig
from core.agents.types import CallKind, ProcessSpec


def create(config: AgentConfig) -> Agent:
    from core.agents.codex.agent import CodexAgent

    return CodexAgent(config)


def kind_of(tool: str) -> CallKind:
    """Say what a tool in the stored witness records does. The audit asks this without any agent's settings."""
    from core.agents.codex import hooks

    return hooks.kind_of(tool)


def program_folders() -> list[Path]:
    """Return where the agents are installed. They run outside the sandbox, so no command may write there."""
    from core.agents.codex import program

    return [program.folder()]


def login(home: Path, options: Sequence[str]) -> ProcessSpec:
    """Return the process with which a person logs in. Its variables are to be added to that person's own."""
    from core.agents.codex import program

    return ProcessSpec((program.path(), "login", *options), {"CODEX_HOME": str(home)}, Path.cwd())
