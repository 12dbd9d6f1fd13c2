"""Pausing and resuming, and the deadlines that pause a turn."""

import asyncio

from bot.demo.model import Say, Wait, report, run
from tests.journeys.steps import WHICH
from tests.support.clock import clock
from tests.waiting import until


async def test_resuming_a_continuation_earns_no_other(chat):
    request = await chat.ask("Go.", report("The rest."), Say("Half done."))
    chat.expect(working := Wait())
    await until(working.reached.is_set)
    await chat.hears(await chat.say("/pause"), "Paused")
    await chat.ask("/resume", report("Still more."), Say("Nearly."))
    await chat.held(request, "budget_spent")
    assert len(chat.prompts) == 3


async def test_a_paused_request_can_be_stopped_and_needs_its_grant_to_resume(chat):
    first, _ = await chat.begin("One.")
    await chat.hears(await chat.say("/pause"), "Paused")
    second, _ = await chat.begin("Two.")
    await chat.hears(await chat.say("/pause"), "Paused")
    await chat.hears(await chat.say("/resume"), "1. One.\n2. Two.")
    chat.revoke()
    await chat.hears(await chat.say("/resume 1"), "don't have access")
    await chat.hears(await chat.say("/stop"), "Stopped:\n• One.\n• Two.")
    assert [(await chat.audit(request))["state"] for request in (first, second)] == ["stopped", "stopped"]


async def test_a_silent_turn_is_paused_but_not_while_its_command_runs(world, chat):
    await chat.reaches(await chat.ask("Serve.", run("sleep 600", yield_time_ms=250), Say("It runs.")), "done")
    world.deadlines(silence=4)
    build = run("touch begun; until test -e go; do sleep 0.02; done; echo built > effects", yield_time_ms=3_600_000)
    request = await chat.ask("Go.", build, Wait())
    await until(lambda: chat.read("begun") is not None)
    for _ in range(3):
        await clock.advance(4)
    assert (await chat.audit(request))["state"] == "running"
    (chat.path / "go").touch()
    await chat.hears(request, "no activity for too long")
    assert (chat.read("effects"), (await chat.audit(request))["state"]) == ("built\n", "paused")
    assert chat.running("sleep")  # the earlier request's, which neither suspends the deadline nor is ended by it
    await chat.hears(await chat.say("/kill"), "Ended")


async def test_an_overlong_turn_is_paused_even_while_its_command_runs(world, chat):
    request = await chat.ask("Go.", run("sleep 600", yield_time_ms=30_000))
    await until(lambda: chat.running("sleep"))
    world.deadlines(turn=1)
    await chat.hears(request, "time limit for working")
    await until(lambda: not chat.running("sleep"))


async def test_waiting_for_a_person_counts_towards_no_deadline(world, chat):
    request = await chat.ask("Go.", WHICH, thinking := Wait(), Say("Done."))
    card = await chat.hears(request, "Which database?")
    world.deadlines(turn=10, silence=10)
    other = world.chat()
    await other.hears(await other.ask("Later, and never answered.", Wait()), "Paused")
    await chat.click(card, "SQLite")
    thinking.gate.set()
    assert len((await chat.reaches(request, "done"))["turns"]) == 1


async def test_waiting_at_a_question_while_carryon_is_down_is_not_working_time(own_world, monkeypatch):
    chat = own_world.chat()
    own_world.deadlines(turn=3600, silence=7200)
    await own_world.service.start()
    request, gate = await chat.begin("Go.", then=[WHICH, thinking := Wait(), Say("Done.")])
    await own_world.service.stop()
    gate.set()
    await until(lambda: any((own_world.service.data_dir / "witness").iterdir()))
    await clock.advance(5 * 3600)
    connect = own_world.agent.connect

    async def connect_slowly(*arguments):
        await asyncio.sleep(5)
        return await connect(*arguments)

    monkeypatch.setattr(own_world.agent, "connect", connect_slowly)
    await own_world.service.start()
    await chat.click(await chat.hears(request, "Which database?"), "SQLite")
    await until(thinking.reached.is_set)
    for _ in range(3):
        await clock.advance(2)
    thinking.gate.set()
    await chat.reaches(request, "done")
