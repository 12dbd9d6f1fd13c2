"""No turn starts on words that were taken back, and no card outlives its work."""

import pytest

from bot.demo.lark.message import card_buttons
from bot.demo.model import Tool, run
from tests.journeys import waits
from tests.journeys.steps import BLOCKED, DONE, REPORT, SERVER, limit
from tests.waiting import until


@pytest.mark.parametrize("waiting", waits.ALL)
async def test_no_turn_starts_on_a_message_that_was_edited_or_recalled_unnoticed(chat, waiting):
    for change, words in (("edit", "edited"), ("recall", "recalled")):
        request, go = await waiting(chat)
        turns = len(chat.prompts)
        await waits.take_back(chat, request, change)
        await go()
        await waits.not_started(chat, words)
        assert len(chat.prompts) == turns
    await until(lambda: not any("comes as a new reply" in it.text for it in chat.lark.messages(chat.id)))


async def test_a_recall_stops_what_runs_and_stop_leaves_held_work_alone(either):
    card = await either.hears(held := await either.ask("Go.", *BLOCKED), "Unfinished: needs you")
    recalled, _ = await either.begin("Serve.", SERVER)
    await either.lark.recall(recalled.id)
    await either.reaches(recalled, "stopped")
    assert not either.running("sleep")

    build, _ = await either.begin("Build.", SERVER)
    await either.hears(await either.say("/stop"), "unfinished task here is still waiting")
    await either.reaches(build, "stopped")
    assert not either.running("sleep")
    either.expect(run("touch deployed"), DONE)
    await either.click(card, "Continue")
    await either.hears(held, "Done.")
    assert either.read("deployed") == ""


async def test_a_card_closes_when_its_work_is_finished_or_asked_for_again(either):
    finished = await either.hears(request := await either.ask("Go.", *BLOCKED), "Unfinished: needs you")
    await either.ask("Deploy without the password.", Tool("withdraw_work", {"request_id": request.id}), DONE)
    await until(
        lambda: "is done, has changed or is no longer needed" in finished.text and not card_buttons(finished.content)
    )

    repeated = await either.hears(await either.ask("Ship it.", *BLOCKED), "Unfinished: needs you")
    await either.reaches(await either.ask("Ship it.", DONE), "done")
    await until(lambda: "was sent again" in repeated.text and not card_buttons(repeated.content))
    assert "out of date" in await either.click(repeated, "Continue", version=0)


async def test_a_hold_is_a_new_message_that_mentions_its_owner_and_says_what_failed(world, either):
    world.configure(delay_seconds=3600)
    request = await either.ask("Go.", run("touch dev.db; seq 30; sleep 0.5; exit 3"), *REPORT)
    old = await either.hears(request, "Not finished yet")
    await either.click(old, "Continue now")
    new = await either.hears(request, "Unfinished: needs you")
    await until(lambda: "See the newer card" in old.text and not card_buttons(old.content))
    assert (len(new.versions), [it.id for it in new.mentions]) == (1, [either.user])
    for words in ("Exit code: 3", "\n30\n", "• dev.db", "looks at what is done"):
        assert words in new.text


async def test_a_queue_is_kept_at_a_usage_limit_and_the_cards_stop_ends_it(own_world):
    await own_world.service.start()
    chat = own_world.chat()
    first, gate = await chat.begin("One.", then=[limit()])
    await chat.receipt(second := await chat.say("Two."))
    gate.set()
    card = await chat.hears(first, "usage limit")
    assert [(await chat.audit(it))["state"] for it in (first, second)] == ["queued", "queued"]
    await chat.click(card, "Stop")
    for request in (first, second):
        await chat.reaches(request, "stopped")
    assert "Two." not in chat.prompts
