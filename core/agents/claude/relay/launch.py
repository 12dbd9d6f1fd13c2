"""How one Claude Code is started: inside the project's sandbox, with no settings but ours, and few tools."""

import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core.agents.claude import environment, tools
from core.agents.claude.home import Home
from core.agents.claude.sandbox import bubblewrap
from core.agents.claude.setup import Setup
from core.agents.types import Access

SERVER = "carryon"
SCRATCH = "/dev/claude"
"""This is Claude Code's home inside its sandbox. It is in memory, and only the thread's own folder is mounted in it."""
SETTINGS = {
    "permissions": {"defaultMode": "default", "ask": list(tools.BUILT_IN), "allow": [f"mcp__{SERVER}"]},
    "disableAllHooks": True,
    "crossSessionInbound": "refuse",
    "cleanupPeriodDays": 36500,
}
_FLAGS = (
    *("--print", "--verbose", "--input-format=stream-json", "--output-format=stream-json"),
    *("--include-partial-messages", "--permission-prompt-tool=stdio", "--system-prompt-snapshot=off"),
    # A repository's settings could switch off ours, and its .mcp.json could start a program.
    *("--setting-sources=", "--strict-mcp-config"),
)
_VARIABLES = {
    **dict.fromkeys(("HOME", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_TMPDIR", "TMPDIR", "XDG_RUNTIME_DIR"), SCRATCH),
    "PATH": f"{SCRATCH}/no-programs",  # It finds no git, which would run what a repository's config names.
    "CLAUDE_AGENT_SDK_MCP_NO_PREFIX": "1",  # The model knows our shell as Bash.
    "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1",  # Without setting sources, it reads CLAUDE.md only so.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # The end of one would start a turn.
    "CLAUDE_CODE_DISABLE_BUNDLED_SKILLS": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_EAGER_FLUSH": "1",
    "CLAUDE_CODE_ENABLE_TASKS": "0",  # It then has TodoWrite, which gives the whole plan each time.
    "ENABLE_TOOL_SEARCH": "false",
    # A call of our tools may wait long: for a command, for an approval, or for Carryon to come back.
    "MCP_TOOL_TIMEOUT": str(2**31 - 1),
    "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": "0",
    "CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS": "0",
}


@dataclass(frozen=True)
class Launch:
    """A thread's Claude Code is started again whenever its next turn has another launch."""

    home: Home
    thread_id: str
    access: Access
    instructions: str = ""
    model: str | None = None
    effort: str | None = None
    schema: Mapping[str, Any] | None = None
    """With a schema, Claude Code has no tools, and answers in that form."""
    mounted: tuple[int, ...] = ()
    """These are the inodes at the sandbox's paths. Replacing a file from outside removes its mount."""

    def argv(self, setup: Setup, resume: bool) -> list[str]:
        own = self.home.folder(self.thread_id)
        inside = ("--bind", str(own), f"{SCRATCH}/projects/{own.name}", "--chdir", str(self.access.folder))
        chosen = {"model": self.model, "effort": self.effort, "resume" if resume else "session-id": self.thread_id}
        if self.schema is None:
            servers = {"mcpServers": {SERVER: {"type": "sdk", "name": SERVER}}}
            given = [f"--tools={','.join(tools.BUILT_IN)}", f"--mcp-config={json.dumps(servers)}"]
        else:
            given = ["--tools=", f"--json-schema={json.dumps(self.schema)}"]
        return [
            *bubblewrap.words(setup.bubblewrap, self.access, network=True, more=inside),
            *(setup.claude, *_FLAGS, f"--settings={json.dumps(SETTINGS)}", *given, f"--add-dir={self.access.folder}"),
            *(f"--{name}={value}" for name, value in chosen.items() if value),
        ]

    def env(self, relays: Mapping[str, str]) -> dict[str, str]:
        """The key is sent later, so that it is in no file that a link could lead Claude Code to."""
        passed_on = {name: value for name, value in relays.items() if name not in environment.SECRETS}
        return passed_on | _VARIABLES | {"CLAUDE_CODE_PROJECT_DIR_NAME": self.home.folder(self.thread_id).name}


def inodes(access: Access) -> tuple[int, ...]:
    return tuple(map(_inode, bubblewrap.rules(access)))


def _inode(path: Path) -> int:
    with contextlib.suppress(OSError):
        return path.lstat().st_ino
    return 0
