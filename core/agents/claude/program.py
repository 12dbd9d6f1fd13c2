"""Where the pinned Claude Code is installed. Only the program is taken from its package, and none of the Python."""

import importlib.util
from importlib import metadata
from pathlib import Path

from config.extras import how_to_install
from core.agents.errors import CheckFailed

PACKAGE, VERSION = "claude-agent-sdk", "0.2.205"
PROGRAM_VERSION = "2.1.358"
"""This is the version of the Claude Code that is in that package."""
INSTALL = how_to_install("claude", f"{PACKAGE}=={VERSION}")


def folder() -> Path | None:
    found = importlib.util.find_spec("claude_agent_sdk")
    return Path(found.origin).parent if found and found.origin else None


def path() -> str:
    """Raise `CheckFailed` unless the pinned version is installed. No other Claude Code on the machine is ever used."""
    if not (package := folder()) or not (program := package / "_bundled" / "claude").is_file():
        raise CheckFailed("Claude Code is not installed.", INSTALL)
    if (installed := metadata.version(PACKAGE)) != VERSION:
        raise CheckFailed(f"Carryon needs {PACKAGE} {VERSION}, and {installed} is installed.", INSTALL)
    return str(program.resolve())


def version() -> str:
    path()
    return PROGRAM_VERSION
