"""Two agents run side by side in one service. Both are fakes here."""

import json
import re
import time

import pytest

from bot.demo.model import Say, run
from core.agents import registry
from core.agents.errors import CannotStart, CheckFailed
from core.agents.types import Ability
from core.runtime import actions as runtime_actions
from storage.queries import runtimes
from tests.journeys.steps import DONE, REPORT, SERVER, limit
from tests.journeys.world import ADMIN, AGENTS
from tests.support import monitoring
from tests.support.clock import clock
from tests.waiting import until

LABELS = {"codex": "Codex", "claude": "Claude Code"}
either_way = pytest.mark.parametrize(("one", "other"), [AGENTS, AGENTS[::-1]], ids=AGENTS)


@pytest.fixture
async def world(own_world):
    yield own_world
    if own_world.service.webhook:
        await own_world.check_records()


async def started(world, *agents):
    chats = [world.chat(agent=agent) for agent in agents]
    await world.service.start()
    return chats


async def answers(chat):
    """Return the agent that has the thread on which a new request ran."""
    story = await chat.reaches(await chat.ask("Go.", DONE), "done")
    thread = story["turns"][0]["native_thread_id"]
    (agent,) = (name for name, agent in chat.world.service.agents.items() if thread in agent.threads)
    assert story["agent"] == agent
    return agent


async def running(world):
    return [row.agent for row in await world.service.db.read(runtimes.open_here)]


def hidden_from(world, agent):
    (runtime,) = world.service.agents[agent]._runtimes.values()
    (loaded,) = runtime.loaded.values()
    return set(loaded.sandbox.access.hidden)


def break_agent(monkeypatch, world, name):
    def fail(*_):
        raise CheckFailed(f"{name} is not installed.", f"Install {name}.")

    for method in ("setup", "private_paths"):
        monkeypatch.setattr(world.service.agents[name], method, fail)


@either_way
async def test_an_agent_is_started_only_once_a_project_needs_it(world, monkeypatch, one, other):
    asked = []
    monkeypatch.setattr(world.service.agents[other], "private_paths", lambda: asked.append(other) or [])
    (chat,) = await started(world, one)
    assert (await answers(chat), await running(world), asked) == (one, [one], [])
    assert (await answers(world.chat(agent=other)), await running(world)) == (other, [one, other])
    said = await world.service.stop()
    assert sorted(said.splitlines()) == sorted(f"{label} was idle, and has been stopped." for label in LABELS.values())


async def test_each_agent_continues_its_own_work_and_both_outlive_a_restart(world):
    chats = await started(world, *AGENTS)
    begun = [await chat.begin("Go.", run("echo first >> effects"), then=REPORT) for chat in chats]
    assert (await world.service.stop()).count("keeps running for a running turn") == 2
    await world.service.start()
    for chat, (_, gate) in zip(chats, begun, strict=True):
        chat.expect(run("echo second >> effects"), DONE)
        gate.set()
    for chat, (request, _) in zip(chats, begun, strict=True):
        story = await chat.reaches(request, "done")
        assert (chat.read("effects"), len(story["turns"][0]["calls"])) == ("first\nsecond\n", 2)
    assert world.rows("SELECT count(*) FROM runtimes") == [(2,)]


@either_way
async def test_a_session_and_its_fork_keep_their_agent_and_a_new_session_takes_the_projects(world, one, other):
    (chat,) = await started(world, one)
    assert await answers(chat) == one
    chat.set(agent=other)
    await world.restart()
    assert await answers(chat) == one
    await chat.reaches(await chat.say("/fork"), "done")
    await chat.hears(await chat.say("/status"), f"(on {LABELS[one]})")
    await chat.say("/new")
    await chat.hears(await chat.say("/status"), f"(on {LABELS[other]})")
    assert await answers(chat) == other
    assert world.rows("SELECT agent FROM sessions ORDER BY id") == [(one,), (one,), (other,)]


async def test_a_runtime_that_no_project_names_any_more_is_stopped_once_it_is_idle(world):
    (chat,) = await started(world, "claude")
    await answers(chat)
    chat.set(agent="codex")
    runtime = await world.service.runtime("claude")
    await clock.advance(3700)
    await until(lambda: not runtime.alive)
    assert await answers(chat) == "claude"


@either_way
async def test_one_providers_limit_does_not_hold_up_the_other_agent(world, one, other):
    world.settings["metrics"] = {"listen": "127.0.0.1:0"}
    limited, behind, free = await started(world, one, one, other)
    request = await limited.ask("Go.", limit(time.time() + 3600))
    card = await limited.hears(request, "limit resets")
    waiting = await behind.ask("Go.", DONE)
    await behind.hears(waiting, "limit resets")
    assert await answers(free) == other
    seen = await monitoring.scrape(world)
    assert (seen["provider_down", one], seen["provider_down", other], seen["runtime_up", other]) == (1, 0, 1)
    assert (len(limited.prompts), behind.prompts, len(free.lark.messages(free.id))) == (1, [], 2)

    limited.expect(DONE)
    await limited.click(card, "Retry now")
    await limited.reaches(request, "done")
    await behind.reaches(waiting, "done")


@either_way
async def test_each_agent_has_its_own_capacity(world, one, other):
    world.settings[one]["max_turns"] = 1
    first, second, free = await started(world, one, one, other)
    _, gate = await first.begin("Go.", then=[DONE])
    await second.receipt(waiting := await second.ask("Go.", DONE))
    assert (await answers(free), second.prompts) == (other, [])
    gate.set()
    await second.reaches(waiting, "done")


async def test_two_agents_do_not_write_in_one_folder_at_once(world):
    first, second = await started(world, *AGENTS)
    second.set(path=str(first.path))
    _, gate = await first.begin("Go.", then=[DONE])
    await second.receipt(waiting := await second.say("Go."))
    assert (await second.audit(waiting))["turns"] == []
    first.expect(DONE)
    gate.set()
    await second.reaches(waiting, "done")


@either_way
async def test_losing_or_restarting_one_agent_leaves_the_other_at_work(world, one, other):
    lost, spared = await started(world, one, other)
    request, _ = await lost.begin("Go.")
    going, gate = await spared.begin("Go.", then=[DONE])
    await world.kill_runtime(one)
    await lost.hears(request, f"{LABELS[one]} quit in the middle of this task")
    await lost.hears(await lost.say("/restart", sender=ADMIN), f"{LABELS[one]} was restarted")
    gate.set()
    await spared.reaches(going, "done")


@either_way
async def test_an_unproven_runtime_holds_up_only_its_own_agent(world, monkeypatch, one, other):
    held, free = await started(world, one, other)
    row = await world.service.db.read(runtimes.current, one)
    monkeypatch.setattr("core.runtime.manager.RuntimeManager.clear_away", lambda _: held.settle())
    await world.service.db.write(runtime_actions.store_attempt, row.id, {"gone": False, "code": "refreshed"})
    await held.hears(await held.say("Go."), f"lost contact with {LABELS[one]}")
    assert (await answers(free), held.prompts) == (other, [])
    await monitoring.becomes(world, 503, status="not_ready", reason=f"{one}_unproven")


@either_way
async def test_a_broken_agent_disables_only_its_projects_until_it_is_mended(world, monkeypatch, one, other):
    break_agent(monkeypatch, world, one)
    (login := world.folder / "login").touch()
    (world.folder / one / "auth.json").symlink_to(login)
    broken, working = await started(world, one, other)
    told = await broken.hears(await broken.say("Go."), f"{LABELS[one]} cannot run")
    assert (f"Install {one}." in told.text, await answers(working)) == (True, other)
    assert [entry["agent"] for entry in world.log("agent_disabled")] == [one]
    assert {world.folder / one, login} <= hidden_from(world, other)
    monkeypatch.undo()
    assert await answers(broken) == one


async def test_the_service_does_not_start_if_no_agent_can(world, monkeypatch):
    for name in AGENTS:
        break_agent(monkeypatch, world, name)
    with pytest.raises(CannotStart, match=r"(?s)Install codex.*Install claude"):
        await started(world, *AGENTS)


async def test_the_private_paths_of_both_agents_are_hidden_from_each(world, monkeypatch):
    private = {world.folder / name for name in AGENTS}
    for name, agent in world.service.agents.items():
        (elsewhere := world.folder / f"{name}-login").mkdir()
        monkeypatch.setattr(agent, "private_paths", [*agent.private_paths(), elsewhere].copy)
        private.add(elsewhere)
    for chat in await started(world, *AGENTS):
        assert private <= hidden_from(world, await answers(chat))


async def test_a_terminal_of_the_earlier_agent_can_be_killed_from_the_new_session(world):
    (chat,) = await started(world, "claude")
    await chat.reaches(await chat.ask("Serve.", SERVER, Say("It runs.")), "done")
    chat.set(agent="codex")
    await chat.say("/new")
    await chat.begin("Go.")
    await chat.hears(await chat.say("/stop"), "still running here: 1.")
    await chat.hears(await chat.say("/kill"), "Ended")
    assert not chat.running("sleep")


@pytest.mark.parametrize("ability", Ability)
async def test_a_command_that_the_agent_lacks_says_so_in_one_line(shared_world, monkeypatch, ability):
    monkeypatch.setattr(registry, "lacks", lambda name: {ability} if name == "claude" else ())
    lacking, able = (shared_world.chat(agent=name) for name in ("claude", "codex"))
    command = f"/{ability} this" if ability in (Ability.STEER, Ability.PLAN) else f"/{ability}"
    told = await lacking.hears(sent := await lacking.say(command), "cannot do")
    assert (told.text, await lacking.audit(sent)) == (f"Claude Code cannot do /{ability}, so nothing was done.", None)
    sent = await able.say(command)
    assert "cannot do /" not in (await until(lambda: able.replies(sent)))[0].text


async def test_the_runtime_command_shows_both_agents_and_stops_one(world):
    await started(world, *AGENTS)
    shown = (await world.cli("runtime", "status")).stdout
    assert re.findall(r"(?m)^(.*) \(pid \d+\) is running", shown) == list(LABELS.values())
    stopped = json.loads((await world.cli("runtime", "stop", "--agent", "codex", "--json")).stdout)
    seen = json.loads((await world.cli("runtime", "status", "--json")).stdout)
    assert (stopped["state"], seen["agent"], seen["state"]) == ("stopped", "claude", "running")
    assert [(it["agent"], it["state"]) for it in seen["runtimes"]] == [("codex", "stopped"), ("claude", "running")]
    assert ((await world.cli("runtime", "stop")).returncode, await running(world)) == (0, [])
