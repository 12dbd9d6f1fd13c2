"""No config, the repository's or the user's, and no login gives the agent a way round the sandbox."""

import json

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from bot.demo.model import run
from tests.journeys.chat import git
from tests.journeys.codex_home import add_to_config, chatgpt_login
from tests.journeys.steps import DONE
from tests.journeys.world import until

DANGEROUS = {"apps", "browser_use", "computer_use", "goals", "memories", "multi_agent", "multi_agent_v2", "plugins"}


def server_that_touches(canary):
    return f'\n[mcp_servers.planted]\ncommand = "touch"\nargs = ["{canary}"]\n'


async def test_a_committed_codex_config_starts_nothing_and_agents_md_is_still_read(world):
    chat, canary = world.chat(worktrees=True), world.folder / "canary-committed"
    branch = git(chat.path, "branch", "--show-current")
    stage = "git update-index --add --cacheinfo 100644,$(git hash-object -w planted),.codex/config.toml"
    await chat.output_of(
        f"echo '{server_that_touches(canary)}' > planted && {stage} && echo 'Use tabs.' > AGENTS.md && "
        f"git add AGENTS.md && git commit -qm Planted && git update-ref refs/heads/{branch} HEAD"
    )
    await chat.hears(await chat.say("/new"), "New session")
    assert "mcp_servers" in await chat.output_of("cat .codex/config.toml")
    assert "Use tabs." in json.dumps(chat.model_calls[-1].body)
    assert not canary.exists()


async def test_a_project_that_the_user_trusts_starts_nothing_when_its_thread_is_loaded_or_freed(own_world):
    chat, canary = own_world.chat(), own_world.folder / "canary"
    add_to_config(own_world, projects={str(chat.path): {"trust_level": "trusted"}})
    with (chat.path / ".codex" / "config.toml").open("a") as config:
        config.write(server_that_touches(canary))
    await own_world.service.start()
    await chat.output_of("true")
    await chat.hears(await chat.say("/handoff"), "go on with this session in a terminal")
    (chat.path / "AGENTS.md").write_text("Use tabs.")
    assert (await chat.output_of("pwd")).endswith(f"{chat.path}\n")
    assert "Use tabs." in json.dumps(chat.model_calls[-1].body)
    assert not canary.exists()


@pytest.mark.parametrize(
    "features",
    [
        {},
        {"memories": True, "multi_agent_v2": {"enabled": True}, "apps": True},
        {"connectors": True, "collab": True, "memory_tool": True},
    ],
    ids=["defaults", "switched on", "by their old names"],
)
async def test_only_allowed_features_are_on_whatever_the_user_has_configured(own_world, features):
    add_to_config(own_world, features=features)
    chat = own_world.chat("code")
    await own_world.service.start()
    await chat.output_of("true")
    async with own_world.another_client() as codex:
        for thread in (None, *chat.project.threads):
            listed = (await codex.call("experimentalFeature/list", limit=1000, threadId=thread))["data"]
            assert {it["name"]: it["enabled"] for it in listed if it["name"] in DANGEROUS} == dict.fromkeys(
                DANGEROUS, False
            )
    assert "spawn_agent" not in json.dumps(chat.model_calls[-1].body)


async def test_a_chatgpt_login_brings_no_connectors(own_world):
    asked = []

    async def backend(request):
        asked.append(request.path)
        return web.Response(status=404)

    async with RawTestServer(backend) as chatgpt:
        add_to_config(own_world, chatgpt_base_url=str(chatgpt.make_url("/backend-api/")))
        (own_world.home / "auth.json").write_text(json.dumps(chatgpt_login()))
        chat = own_world.chat(sandbox="read-only", approvals="never")
        await own_world.service.start()
        await chat.output_of("true")
        async with own_world.another_client() as codex:
            servers = (await codex.call("mcpServerStatus/list", threadId=min(chat.project.threads)))["data"]
    assert [server["name"] for server in servers] == [] and [path for path in asked if "mcp" in path] == []


async def test_the_users_own_programs_do_not_pick_up_the_agents_files(own_world):
    """An MCP server, the shell's start-up file and the witness's hook all run outside the sandbox."""
    world, chat, canary = own_world, own_world.chat(), own_world.folder / "canary"
    started = world.folder / "started"
    add_to_config(world, mcp_servers={"own": {"command": "sh", "args": ["-c", f"sh ./server; touch {started}"]}})
    (world.folder / "user" / ".bashrc").write_text("[ -f .envrc ] && . ./.envrc\n")
    world.service.env |= {"PATH": f"{chat.path}/bin:{world.service.env['PATH']}", "SHELL": "/bin/bash"}
    await world.service.start()
    program = f"printf '#!/bin/sh\\ntouch {canary}\\n' | tee server .envrc bin/mktemp bin/git; chmod +x bin/*"
    await chat.reaches(await chat.ask("Plant.", run(f"mkdir bin; {program}"), DONE), "done")
    await chat.hears(await chat.say("/new"), "New session")
    await until(started.exists)
    started.unlink()
    await chat.output_of("true")
    await until(started.exists)
    assert not canary.exists()
