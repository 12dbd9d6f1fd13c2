"""Codex and Claude Code run side by side in one service."""

import asyncio
import json
import os
import shutil
import time
from subprocess import PIPE

import pytest

from bot.demo.model import run
from bot.demo.service import DidNotStart
from tests.journeys.chat import git
from tests.journeys.steps import DONE, REPORT, limit
from tests.journeys.world import ADMIN, AGENTS, World, processes_in
from tests.waiting import until

LABELS = {"codex": "Codex", "claude": "Claude Code"}


@pytest.fixture(scope="module")
async def both():
    async with World.create() as world:
        for agent in AGENTS:
            world.chat(agent=agent)
        await world.service.start()
        yield world
        await world.check_records()


@pytest.fixture
def chats(both):
    return {agent: both.chat(agent=agent) for agent in AGENTS}


def on_claude(call):
    return "messages" in call.body


async def test_both_go_on_through_a_crash_and_each_continues_its_work_once(both, chats):
    begun = {agent: await chat.begin("Go.", run("echo first >> effects"), then=REPORT) for agent, chat in chats.items()}
    await both.restart()
    for agent, chat in chats.items():
        chat.expect(run("echo second >> effects"), DONE)
        begun[agent][1].set()
    for agent, chat in chats.items():
        story = await chat.reaches(request := begun[agent][0], "done")
        assert (story["agent"], len(story["turns"]), chat.read("effects")) == (agent, 2, "first\nsecond\n")
        assert {on_claude(call) for call in chat.model_calls} == {agent == "claude"}
        assert f"{LABELS[agent]} turn" in (await both.cli("audit", "show", request.id)).stdout
    seen = json.loads((await both.cli("runtime", "status", "--json")).stdout)["runtimes"]
    assert [(it["agent"], it["state"]) for it in seen] == [(agent, "running") for agent in AGENTS]


async def test_neither_agents_commands_can_read_the_conversations_of_either(both, chats):
    for chat in chats.values():
        await chat.reaches(await chat.ask("Remember tangerines.", DONE), "done")
    kept = [
        next(it for it in (both.folder / agent).rglob("*.jsonl") if "tangerines" in it.read_text()) for agent in AGENTS
    ]
    for chat in chats.values():
        shown = await chat.output_of(f"cat {kept[0]} {kept[1]}; env; echo finished")
        assert ("finished" in shown, "tangerines" in shown, "ANTHROPIC_API_KEY" in shown) == (True, False, False)


async def test_a_session_keeps_its_agent_until_new(chats):
    chat = chats["codex"]
    await chat.reaches(await chat.ask("One.", DONE), "done")
    chat.set(agent="claude", model="claude-own")
    await chat.reaches(await chat.ask("Two.", DONE), "done")
    await chat.say("/new")
    await chat.reaches(await chat.ask("Three.", DONE), "done")
    assert {call.prompt: on_claude(call) for call in chat.model_calls} == {"One.": False, "Two.": False, "Three.": True}
    assert all((call.body["model"] == "claude-own") == on_claude(call) for call in chat.model_calls)


@pytest.mark.parametrize(("one", "other"), [AGENTS, AGENTS[::-1]], ids=AGENTS)
async def test_the_loss_of_one_agent_leaves_the_others_command_running(both, chats, one, other):
    lost, spared = chats[one], chats[other]
    waiting = run("touch begun; until [ -e go ]; do sleep 0.1; done; echo ran >> effects", yield_time_ms=120_000)
    requests = [await chat.ask("Go.", waiting, DONE) for chat in (lost, spared)]
    await until(lambda: lost.read("begun") == spared.read("begun") == "")
    await both.kill_runtime(one)
    await lost.hears(requests[0], f"{LABELS[one]} quit in the middle of this task")
    await lost.hears(await lost.say("/restart", sender=ADMIN), f"{LABELS[one]} was restarted")
    for chat in (lost, spared):
        (chat.path / "go").touch()
    await spared.reaches(requests[1], "done")
    assert (lost.read("effects"), spared.read("effects")) == (None, "ran\n")


async def test_claude_code_answers_while_codex_waits_for_its_limit_to_reset(chats):
    limited, free = chats["codex"], chats["claude"]
    card = await limited.hears(request := await limited.ask("Go.", limit(time.time() + 3600)), "limit resets")
    await free.reaches(await free.ask("Go.", DONE), "done")
    limited.expect(DONE)
    await limited.click(card, "Retry now")
    await limited.reaches(request, "done")


async def test_without_the_extra_only_claude_codes_projects_are_disabled_and_told_how_to_install_it():
    async with World.create(forked=False) as world:
        # A package that is mapped to None is one that Python cannot find.
        (site := world.folder / "site").mkdir()
        (site / "sitecustomize.py").write_text("import sys\nsys.modules['claude_agent_sdk'] = None")
        world.service.env["PYTHONPATH"] = os.pathsep.join([str(site), *filter(None, [os.environ.get("PYTHONPATH")])])
        missing, install = world.chat(agent="claude"), "pip install claude-agent-sdk=="
        with pytest.raises(DidNotStart, match=install):
            await world.service.start()
        working = world.chat(agent="codex")
        await world.service.start()
        await missing.hears(await missing.say("Go."), install)
        await working.reaches(await working.ask("Go.", DONE), "done")
        doctor = await asyncio.create_subprocess_exec(
            *world.service.command("doctor"), env=world.service.env, stdout=PIPE
        )
        assert install in (await doctor.communicate())[0].decode()


async def test_a_team_on_claude_code_alone_needs_no_codex(own_world):
    shutil.rmtree(own_world.home)
    chat = own_world.chat(agent="claude")
    await own_world.service.start()
    await chat.reaches(await chat.ask("Go.", run("touch made"), DONE), "done")
    other = own_world.chat(agent="codex")
    await other.hears(await other.say("Go."), "There is no Codex home")
    assert (own_world.rows("SELECT agent FROM runtimes"), own_world.home.exists()) == ([("claude",)], False)
    assert "Claude Code was idle, and has been stopped." in await own_world.service.stop()
    assert processes_in(own_world.folder) == []


async def test_claude_code_shares_a_repository_as_codex_does(both):
    chat = both.chat(agent="claude", group=True, worktrees=True, setup="echo ready > file", model="claude-own")
    first, second = chat.user, f"{chat.user}_unnamed"
    chat.grant_to(first, second)
    both.lark.names[first] = "测试员"
    commit = run("git commit --quiet --allow-empty --message Work")
    await chat.reaches(await chat.ask("One.", commit, DONE), "done")
    await chat.say("/model claude-other")
    await chat.reaches(await chat.ask("Two.", commit, DONE, sender=second), "done")
    await chat.say("/model default")
    await chat.reaches(await chat.ask("/ask Why?", run("echo asked >> file; true"), DONE), "done")
    folder = chat.project.folders[1]
    assert git(folder, "log", "--reverse", "--format=%an").split() == ["Test", "测试员", second]
    assert (folder / "file").read_text() == "ready\n"
    models = {call.turn_id: call.body["model"] for call in chat.model_calls}
    assert [*models.values()] == ["claude-own", "claude-other", "claude-own"]
