"""Git's hooks and config stay out of the reach of both agents, even where the file that they name is missing."""

import pytest

from tests.journeys.chat import git
from tests.journeys.test_git_escapes import as_the_owner, hook_at, plant


@pytest.mark.parametrize("agent", ["claude", "codex"])
@pytest.mark.parametrize("key", ["core.hooksPath", "include.path"])
async def test_a_hooks_folder_or_a_config_whose_parent_is_missing_cannot_be_planted(world, key, agent):
    chat = world.chat(agent=agent)
    canary = world.folder / f"canary-{chat.id}"
    git(chat.path, "config", key, "tools/git/hooks" if key == "core.hooksPath" else "../tools/git/shared")
    setting = f"printf '[core]\\nfsmonitor = touch {canary}\\n' > tools/git/shared"
    write = f"mkdir -p tools/git/hooks; {hook_at('tools/git/hooks/pre-commit', canary)}; {setting}"
    for command in (write, f"mv tools moved; mv tools/git tools/moved; {write}"):
        await plant(chat, command)
        as_the_owner(chat.path)
    assert not canary.exists()
