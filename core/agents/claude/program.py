"""Where the pinned Claude Code is installed. Only the program is taken from its package, and none of the Python."""

import importlib.util
import sys
from importlib.metadata import version
from pathlib import Path

from core.agents.errors import CheckFailed

PACKAGE, VERSION = "claude-agent-sdk", "0.2.205"
INSTALL = f"Run `{sys.executable} -m pip install {PACKAGE}=={VERSION}`, or install Carryon with its extra `claude`."


def folder() -> Path | None:
    found = importlib.util.find_spec("claude_agent_sdk")
    return Path(found.origin).parent if found and found.origin else None


def path() -> str:
    """Raise `CheckFailed` unless the pinned version is installed. No other Claude Code on the machine is ever used."""
    if not (package := folder()) or not (program := package / "_bundled" / "claude").is_file():
        raise CheckFailed("Claude Code is not installed.", INSTALL)
    if (installed := version(PACKAGE)) != VERSION:
        raise CheckFailed(f"Carryon needs {PACKAGE} {VERSION}, and {installed} is installed.", INSTALL)
    return str(program.resolve())
