"""Lark undoes an update of a card that overtakes the response to a click on it."""

import asyncio

from bot.demo.lark import Fault
from bot.demo.lark.message import card_buttons
from bot.demo.model import escalated, report
from bot.lark.intake import Intake
from tests.engine.clicks import all_is_read_back, check_a_slow_click
from tests.journeys.steps import DONE
from tests.waiting import until


async def test_a_click_shows_its_result_at_once_and_for_good(chat):
    await check_a_slow_click(chat)


async def test_a_card_is_updated_only_after_the_response(chat, monkeypatch):
    patched_by_then, take_in = [], Intake.take_in

    async def watched(*arguments):
        response = await take_in(*arguments)
        await asyncio.sleep(0.1)  # The response is on its way.
        patched_by_then.extend(call for call in chat.lark.calls if (call.api, call.chat) == ("patch", chat.id))
        return response

    monkeypatch.setattr(Intake, "take_in", watched)
    request = await chat.ask("Go.", *[escalated("true")] * 3, DONE)
    for number in range(3):
        card = (await until(lambda number=number: chat.replies(request)[number:]))[0]
        await chat.click(card, "Allow")
        assert card.id not in [call.message_id for call in patched_by_then]
    await chat.reaches(request, "done")


async def test_a_later_update_that_a_slow_response_undoes_is_made_again(world, chat):
    world.configure_chat(progress_seconds=1)
    chat.lark.quirks.click_response_seconds = 1.5
    request, _ = await chat.begin("Go.", then=[DONE])
    card = await chat.hears(request, "Stop")
    await chat.click(card, "Stop")
    await chat.reaches(request, "stopped")
    await all_is_read_back(chat)
    assert not card_buttons(card.content)


async def test_a_click_on_an_outdated_card_brings_it_up_to_date(chat):
    request = await chat.ask("Go.", report("The rest.", blocked_on="A word."), DONE)
    card = await chat.hears(request, "Unfinished: needs you")
    stuck = chat.lark.inject(Fault("patch", chat=chat.id, gate=asyncio.Event()))
    await chat.say("/stop")
    await until(lambda: stuck.hits)
    assert "out of date" in await chat.click(card, "Dismiss")
    assert card.text.startswith("Stopped")
    stuck.gate.set()


async def test_a_card_that_cannot_be_rendered_for_the_response_does_not_cost_the_click(chat, monkeypatch):
    monkeypatch.setattr("bot.lark.clicks.render", lambda *_: 1 / 0)
    request = await chat.ask("Go.", escalated("true"), DONE)
    assert await chat.click(await chat.hears(request, "Run this command?"), "Allow") == "Sent to the agent."
    await chat.hears(request, "Allowed")


async def test_a_card_verifies_although_its_mention_comes_back_under_another_id(chat):
    chat.lark.quirks.card_mentions_renumbered = True
    request = await chat.ask("Go.", report("The rest.", blocked_on="A word."), DONE)
    await chat.hears(request, "Unfinished: needs you")
    await all_is_read_back(chat)
    assert (await chat.audit(request))["notices"][-1]["verdict"] == "equivalent"
