"""What this adapter adds to a project's sandbox."""

import os
from dataclasses import replace

from core.agents.claude.environment import SECRETS
from core.agents.types import Sandbox

AGENTS_SETTINGS = (".claude", ".mcp.json", ".codex", ".agents")
"""Carryon's Claude Code obeys none of these, but an agent in a person's terminal would run the programs they name."""


def tightened(sandbox: Sandbox) -> Sandbox:
    """Commands do not get the model's key, even if the project's `env` names it. This looks at the file system."""
    access = sandbox.access
    settings = [path for name in AGENTS_SETTINGS if os.path.lexists(path := access.folder / name)]
    env = {name: value for name, value in sandbox.env.items() if name not in SECRETS}
    return replace(sandbox, access=replace(access, protected=(*access.protected, *settings)), env=env)
