"""Git's hooks and config stay out of the agents' reach, even if their path is missing or has a link in it."""

import re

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


@pytest.mark.parametrize(("key", "value"), [("core.hooksPath", "link"), ("include.path", "../link/shared")])
async def test_no_turn_starts_while_gits_config_leads_through_a_link_that_a_command_could_replace(chat, key, value):
    (chat.path / "real").mkdir()
    (chat.path / "link").symlink_to("real")
    git(chat.path, "config", key, value)
    refusal = await chat.hears(await chat.say("Go."), f"through the link {chat.path}/link")
    assert chat.model_calls == []
    git(chat.path, "config", key, re.search(r"Name (\S+) there", refusal.text)[1])
    await plant(chat, "echo x > real/shared")
    assert not chat.read("real/shared")
