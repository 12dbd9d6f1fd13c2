"""A limit or an outage of the model's provider is waited out, and nothing runs twice."""

import time
from datetime import datetime

import pytest

from bot.demo.lark.message import card_buttons
from bot.demo.model import Fail, Say, Wait, report, run
from tests.journeys.steps import DONE, REPORT, limit
from tests.support.clock import clock
from tests.support.fake_agent.connection import FakeConnection
from tests.waiting import until

HOUR = 3600


@pytest.fixture
async def world(own_world):
    """An outage concerns the whole service, so no two tests share one."""
    await own_world.service.start()
    yield own_world
    await own_world.check_records()


def effect(name):
    return run(f"echo {name} >> effects")


def suffixes(story):
    return [turn["id"].partition("/")[2] for turn in story["turns"]]


def cards(chat):
    return [message for message in chat.lark.messages(chat.id) if message.msg_type == "interactive"]


async def test_a_queue_goes_on_in_its_order_after_the_reset_and_a_restart(world, chat):
    first, gate = await chat.begin("One.", effect("one"), then=[limit(time.time() + 5 * HOUR)])
    later = [await chat.say("Two."), await chat.say("Three.")]
    gate.set()
    card = await chat.hears(first, "limit resets")
    assert ("• effects" in card.text, list(card_buttons(card.content))) == (True, ["Retry now", "Stop"])
    await world.restart()
    await clock.advance(4 * HOUR)
    await chat.settle()
    assert len(chat.prompts) == 1

    for name in ("rest", "two", "three"):
        chat.expect(effect(name), DONE)
    await clock.advance(HOUR)
    stories = [await chat.reaches(request, "done") for request in (first, *later)]
    assert (chat.read("effects").split(), suffixes(stories[0])) == (["one", "rest", "two", "three"], ["", "work-1"])
    assert ([it for it in cards(chat) if "provider is back" in it.text], card_buttons(card.content)) == (
        [card],
        {},
    )
    assert stories[0]["turns"][1]["at"] < stories[1]["turns"][0]["at"]


async def test_a_refused_turn_spends_nothing(chat):
    for steps in ([Fail(429)], [Fail(500)], REPORT, [Fail(500)], [DONE]):
        chat.expect(*steps)
    story = await chat.reaches(await chat.say("Go."), "done")
    assert suffixes(story) == ["", "retry-1", "retry-2", "work-1", "work-1/retry-1"]
    assert [decision["action"] for decision in story["decisions"]].count("dispatch") == 2


async def test_a_refused_continuation_passes_the_planner_again(chat):
    chat.expect(*REPORT)
    request = await chat.ask("Go.", limit(time.time() + HOUR))
    card = await chat.hears(request, "limit resets")
    chat.lark.edit(request.id, "Do not go.")
    await chat.click(card, "Retry now")
    await chat.hears(request, "was edited")
    await until(lambda: "No longer waiting" in card.text)
    assert len(chat.prompts) == 2


async def test_a_cut_off_turn_spends_the_one_continuation(chat):
    chat.expect(effect("one"), Fail(500))
    request = await chat.ask("Go.", effect("two"), Fail(500))
    await chat.held(request, "budget_spent")
    await chat.hears(request, "Files changed:\n• effects")
    assert (chat.read("effects"), len(chat.prompts)) == ("one\ntwo\n", 2)


async def test_a_cut_off_turn_that_left_something_half_done_holds(chat):
    request = await chat.ask("Go.", run("touch half; exit 1"), Fail(500))
    await chat.held(request, "effect_failed")
    await chat.reaches(await chat.ask("Other.", DONE), "done")


async def test_the_card_stops_promising_a_continuation_that_is_held(chat):
    request, gate = await chat.begin("Go.", run("touch half; exit 1"), then=[limit(time.time() + HOUR)])
    await chat.receipt(await chat.say("Next."))
    gate.set()
    await chat.held(request, "effect_failed")
    card = await chat.hears(request, "limit resets")
    await until(lambda: "cut off part-way" not in card.text)


async def test_the_next_turn_is_told_that_a_refused_message_was_taken_back(chat):
    await chat.hears(request := await chat.ask("Drop the database.", limit(time.time() + HOUR)), "limit resets")
    await chat.lark.recall(request.id)
    await chat.reaches(request, "stopped")
    for told in (1, 1):  # It is said once, and then stays in the conversation.
        await chat.reaches(await chat.ask("Other.", DONE), "done")
        assert str(chat.model_calls[-1].body).count('they begin: ["Drop the database."]') == told


async def test_a_pause_holds_when_the_provider_fails_first(world, chat, monkeypatch):
    request, gate = await chat.begin("Go.", effect("one"), then=[Fail(500)])

    async def too_late(*_):
        gate.set()

    monkeypatch.setattr(FakeConnection, "interrupt", too_late)
    await chat.hears(await chat.say("/pause"), "Paused")
    await clock.advance(60)
    assert ((await chat.audit(request))["state"], len(chat.prompts)) == ("paused", 1)


async def test_one_probe_serves_all_chats_and_each_is_told_once(world):
    chats = [world.chat() for _ in range(4)]
    requests = [await chats[0].ask("Go.", limit(time.time() + HOUR))]
    card = await chats[0].hears(requests[0], "limit resets")
    requests += [await chat.say("Go.") for chat in chats[1:]]
    for chat, request in zip(chats, requests, strict=True):
        await chat.hears(request, "limit resets")
    chats[0].expect(probing := Wait(), run("true"), working := Wait(), DONE)
    for chat in chats[1:]:
        chat.expect(DONE)
    await chats[0].click(card, "Retry now")
    await until(probing.reached.is_set)
    await clock.advance(30)
    assert len(world.model.calls) == 2

    probing.gate.set()  # The others go on once the probe has had an answer, and do not wait for its end.
    for chat, request in zip(chats[1:], requests[1:], strict=True):
        await chat.reaches(request, "done")
    working.gate.set()
    await chats[0].reaches(requests[0], "done")
    assert [len(cards(chat)) for chat in chats] == [1] * 4


async def test_a_request_that_always_gets_an_error_stalls_no_other_chat(world, chat):
    for _ in range(100):
        chat.expect(Fail(500))
    await chat.hears(await chat.say("Go."), "an error of its own")
    while (tries := len(chat.prompts)) < 10:
        await clock.advance(600)
        await until(lambda tries=tries: len(chat.prompts) > tries)
    other = world.chat()
    story = await other.reaches(await other.ask("Go.", DONE), "done")
    assert (datetime.fromisoformat(story["turns"][0]["at"]) - datetime.fromisoformat(story["at"])).seconds < 60
    assert len(cards(chat)) == 1


async def test_the_waits_grow_and_end_at_the_limit(world, chat):
    world.configure(max_age_hours=0.1)
    for _ in range(100):
        chat.expect(Fail(500))
    request = await chat.say("Go.")
    card = await chat.hears(request, "I keep trying")
    story = await chat.reaches(request, "failed")
    await chat.hears(request, "until the time limit")
    await until(lambda: "No longer waiting" in card.text)
    assert len(story["turns"]) == 7  # They are 4, 8, 16, 32, 64 and 128 s apart, and the next would be too late.


async def test_work_that_waits_too_long_is_held(world, chat):
    request = await chat.ask("Go.", effect("one"), limit(time.time() + 100 * HOUR))
    await chat.hears(request, "limit resets")
    await clock.advance(25 * HOUR)
    await chat.held(request, "expired")
    await chat.reaches(await chat.ask("Other.", DONE), "done")


async def test_stop_ends_ones_own_waiting_requests(world):
    chat = world.chat(group=True)
    chat.grant_to(chat.user, "ou_other")
    requests = [await chat.ask("One.", effect("one"), limit(time.time() + HOUR))]
    card = await chat.hears(requests[0], "limit resets")
    requests.append(await chat.say("Two."))
    theirs = await chat.say("Three.", sender="ou_other")
    await chat.receipt(theirs)
    assert "Only the person" in await chat.click(card, "Retry now", sender="ou_stranger")
    await chat.click(card, "Stop")
    for request in requests:
        await chat.reaches(request, "stopped")
    assert (await chat.audit(theirs))["state"] == "queued"
    await chat.click(card, "Stop", sender="ou_other")
    await until(lambda: "No longer waiting" in card.text)
    assert len(chat.prompts) == 1


async def test_without_waiting_a_failure_says_what_the_turn_had_changed(world, chat):
    world.configure(wait_for_provider=False)
    for steps, words in (([effect("one")], "Files changed:\n• effects"), ([run("true")], "No file was changed")):
        request = await chat.ask("Go.", *steps, limit())
        await chat.reaches(request, "failed")
        await chat.hears(request, words)


async def test_a_refused_turn_does_not_hold_other_pending_work(world, chat):
    world.configure(delay_seconds=3600)
    request = await chat.ask("Go.", report("The rest."), Say("Half done."))
    card = await chat.hears(request, "Not finished yet")
    chat.expect(Fail(500))
    await chat.reaches(await chat.ask("Other.", DONE), "done")
    chat.expect(DONE)
    await chat.click(card, "Continue now")
    await chat.reaches(request, "done")
