"""The long connection answers pings, and carries no events."""

import asyncio

import pytest

from bot.chat import catch_up_worker
from bot.demo.lark import Fault
from bot.demo.model import Say
from tests.engine.test_transport import long_connection
from tests.journeys.steps import DONE
from tests.support.clock import clock
from tests.support.in_process import InProcessWorld
from tests.waiting import until


@pytest.fixture
async def world():
    async with long_connection(InProcessWorld, ping_seconds=30) as world:
        yield world
        assert world.crashes == []


async def wait(world, minutes):
    """Let the time pass in steps so short that the socket never seems silent."""
    opened = world.lark.connection.opened
    for _ in range(minutes * 3):
        await clock.advance(20)
        await clock.idle(5)
    return world.lark.connection.opened - opened


def listings(world):
    return [call.chat for call in world.lark.calls if call.api == "list"]


async def quiet_chats(world, count, **how):
    chats = [world.chat(**how) for _ in range(count)]
    for chat in chats:
        await chat.reaches(await chat.ask("Earlier.", DONE), "done")
    await wait(world, 12)
    return chats


@pytest.mark.parametrize("then", ["restart", "reconnect", "event here", "event elsewhere"])
async def test_a_message_that_was_missed_long_ago_is_found(world, then):
    chat, other = await quiet_chats(world, 2)
    world.lark.connection.deaf = True
    missed = await chat.ask("Missed.", DONE)
    assert (await wait(world, 7), chat.replies(missed)) == (0, [])
    if then == "restart":
        await world.restart()
    elif then == "reconnect":
        world.lark.connection.fall_silent()
    else:
        world.lark.connection.deaf = False
        await (chat if then == "event here" else other).settle()
    await chat.reaches(missed, "done")
    assert chat.prompts == ["Earlier.", "Missed."]


async def test_a_stop_that_is_missed_during_a_long_turn_is_found_and_the_socket_is_replaced(world):
    chat = world.chat()
    world.deadlines(silence=7200)
    request, _ = await chat.begin("Go.", then=[Say("Never said.")])
    await wait(world, 12)
    opened, world.lark.connection.deaf = world.lark.connection.opened, True
    await chat.say("/stop")
    await wait(world, 6)
    assert (await chat.audit(request))["state"] == "stopped"
    assert (world.lark.connection.opened, len(world.log("events_missed"))) == (opened + 1, 1)
    await chat.hears(await chat.say("/help"), "/status")


async def test_the_checks_cost_few_calls_and_an_idle_bot_makes_none(world):
    first, *_ = await quiet_chats(world, 6, group=True)
    calls = len(world.lark.calls)
    for _ in range(3):
        await first.say("Lunch?", mention_bot=False)
        await first.say("Let me in.", sender="ou_stranger")
        await wait(world, 6)
    # A stranger was refused, and the admin was asked.
    assert sorted(call.api for call in world.lark.calls[calls:]) == ["create", "get", "get", "name", "reply"]

    before = len(listings(world))
    await first.reaches(await first.ask("Go.", DONE), "done")
    assert await wait(world, 20) == 0
    checked = listings(world)[before:]
    assert checked.count(first.id) in (2, 3) and len([chat for chat in checked if chat != first.id]) == 3


async def test_a_check_that_fails_holds_up_no_turn_and_proves_nothing(world):
    (chat,) = await quiet_chats(world, 1)
    missed = await chat.say("/help", notify=False)
    await wait(world, 7)
    refusing = world.lark.inject(Fault("list", code=231203, times=None, gate=asyncio.Event()))
    await chat.reaches(await chat.ask("One.", DONE), "done")
    await until(lambda: refusing.hits)
    await chat.reaches(await chat.ask("Two.", DONE), "done")
    assert world.log("catch_up_failed") == []  # The check is still waiting for Lark.
    refusing.gate.set()
    await wait(world, 12)
    world.lark.faults.remove(refusing)
    await world.restart()
    await chat.hears(missed, "/status")


async def test_a_missed_mention_is_found_when_lark_gives_the_bots_app_id(world):
    chat = world.chat(group=True)
    world.lark.quirks.bots_mentioned_by_app_id = True
    await chat.reaches(await chat.ask("Earlier.", DONE), "done")
    missed = await chat.ask("Missed.", DONE, notify=False)
    await world.restart()
    await chat.reaches(missed, "done")
    assert chat.prompts == ["Earlier.", "Missed."]


async def test_time_alone_does_not_move_the_mark_of_a_webhook(own_world):
    await own_world.service.start()
    (chat,) = await quiet_chats(own_world, 1)
    missed = await chat.ask("Missed.", DONE, notify=False)
    await wait(own_world, 7)
    assert listings(own_world) == []
    await own_world.restart()
    await chat.reaches(missed, "done")


async def test_other_peoples_topics_cost_only_a_few_calls(world):
    (chat,) = await quiet_chats(world, 1, group=True)
    for number in range(40):
        await chat.say("Lunch?", mention_bot=False, thread_id=f"omt_{number}")
    before = len(listings(world))
    await chat.reaches(await chat.ask("Go.", DONE), "done")
    await wait(world, 12)
    assert 0 < len(listings(world)) - before < 12


async def test_a_strangers_dropped_messages_do_not_run_after_a_grant_and_a_restart(world):
    (chat,) = await quiet_chats(world, 1, group=True)
    for _ in range(15):
        await chat.say("Hello.", sender="ou_stranger")
    await chat.settle()
    turns = len(chat.prompts)
    chat.grant_to(chat.user, "ou_stranger")
    await world.restart()
    await chat.reaches(await chat.ask("Go.", DONE), "done")
    assert chat.asked[turns:] == ["Go."]


async def test_a_listing_that_is_cut_short_is_told(world, monkeypatch):
    (chat,) = await quiet_chats(world, 1, group=True)
    monkeypatch.setattr(catch_up_worker, "MAX_MESSAGES", 5)
    for _ in range(6):
        await chat.say("Lunch?", mention_bot=False)
    await world.restart()
    await until(lambda: any("read only the newest" in it.text for it in chat.lark.messages(chat.id)))
