"""Receipts, the progress card, and the buttons on pending and held work."""

import asyncio

from bot.demo.lark import Fault, Quirks
from bot.demo.lark.message import card_buttons
from bot.demo.model import Fail, Say, escalated, report
from tests.journeys.steps import DONE
from tests.journeys.world import ADMIN
from tests.support.clock import clock
from tests.waiting import until

BLOCKED = (report("The rest.", blocked_on="A word."), Say("Stuck."))


async def test_a_short_request_gets_a_receipt_and_costs_three_calls_and_idling_costs_none(world, chat):
    chat.lark.names[chat.user] = "Tester"
    await chat.reaches(await chat.ask("The first request also fetches the name.", DONE), "done")
    await clock.advance(10)
    before = len(chat.lark.calls)
    request, gate = await chat.begin("Go.", then=[DONE])
    await until(lambda: request.reactions == ["OnIt"])
    gate.set()
    await chat.reaches(request, "done")
    await clock.advance(10)
    await world.chat().settle()
    assert [call.api for call in chat.lark.calls[before:] if call.chat == chat.id] == ["react", "reply", "get"]


async def test_a_queued_request_costs_five_calls(chat):
    _, gate = await chat.begin("One.", then=[DONE])
    queued = await chat.ask("Two.", DONE)
    assert (await chat.receipt(queued)).text == "Queued.\nIt starts after the task before it.\nAdd to the running task"
    gate.set()
    await chat.story(queued, lambda story: story["state"] == "done" and story["notices"][0]["verdict"])
    ids = {queued.id, *(reply.id for reply in chat.lark.replies_to(queued.id))}
    assert sum(call.message_id in ids for call in chat.lark.calls) == 5


async def test_a_progress_card_that_hangs_does_not_hold_up_the_answer(world, chat):
    world.configure_chat(progress_seconds=1)
    hangs = chat.lark.inject(Fault("patch", gate=asyncio.Event(), status=500, times=None))
    request, gate = await chat.begin("Go.", then=[DONE])
    await until(lambda: hangs.hits)
    gate.set()
    await chat.reaches(request, "done")
    assert (chat.answers(request), hangs.hits) == (["Done."], 1)


async def test_pending_work_has_now_and_stop(world, chat):
    world.configure(delay_seconds=3600)
    now, never = [await chat.ask(text, report("The rest."), Say("Half done.")) for text in ("One.", "Two.")]
    cards = [await chat.hears(request, "Not finished yet") for request in (now, never)]
    assert (list(card_buttons(cards[0].content)), cards[0].mentions) == (["Continue now", "Stop"], [])
    await chat.click(cards[1], "Stop")
    await chat.reaches(never, "stopped")
    chat.expect(DONE)
    await chat.click(cards[0], "Continue now")
    await chat.reaches(now, "done")
    assert "out of date" in await chat.click(cards[0], "Continue now", version=0)
    assert len(chat.prompts) == 3


async def test_a_hold_mentions_its_owner_who_alone_can_continue_it_once(world):
    chat = world.chat(group=True)
    request = await chat.ask("Go.", *BLOCKED)
    card = await chat.hears(request, "Unfinished: needs you")
    assert ([mention.id for mention in card.mentions], list(card_buttons(card.content))) == (
        [chat.user],
        ["Continue", "Continue as a goal", "Dismiss"],
    )
    assert "Only the person" in await chat.click(card, "Continue", sender=ADMIN)
    chat.expect(Fail(401))
    await chat.click(card, "Continue")
    await chat.hears(request, "refused the login")
    chat.expect(DONE)
    assert [await chat.click(card, "Continue", version=0) for _ in range(2)] == [
        "On it.",
        "That is out of date, so this changed nothing. See /status.",
    ]
    await chat.hears(request, "Done.")
    assert (await chat.audit(request))["continued_by"] == [f"{request.id}+1", f"{request.id}+2"]


async def test_an_admin_can_dismiss_a_hold(world):
    chat = world.chat(group=True)
    request = await chat.ask("Go.", *BLOCKED)
    await chat.click(card := await chat.hears(request, "Unfinished: needs you"), "Dismiss", sender=ADMIN)
    await chat.reaches(request, "stopped")
    await chat.hears(card, "Dismissed:")
    await until(lambda: card.text.startswith("Dismissed\nIt was dismissed."))


async def test_the_card_of_a_hold_that_a_command_has_stopped_says_stopped(chat):
    card = await chat.hears(await chat.ask("Go.", *BLOCKED), "Unfinished: needs you")
    await chat.hears(await chat.say("/stop"), "Stopped:")
    await until(lambda: card.text.startswith("Stopped\nIt was stopped."))


async def test_a_long_answer_arrives_whole_within_the_rate_limit_and_also_as_a_file(chat):
    chat.lark.quirks = Quirks()  # with Lark's rate limit
    text = "".join(f'第{number}段 "引号" \\ 反斜杠，一些汉字让它更长。\n\n' for number in range(1800))
    request = await chat.ask("Go.", Say(text))
    assert len((await chat.reaches(request, "done"))["replies"]) > 5
    (file,) = await until(lambda: [reply for reply in chat.replies(request) if reply.msg_type == "file"])
    assert "".join(chat.answers(request)) == text
    assert chat.lark.resources[file.content["file_key"]] == ("answer.md", text.encode())
    assert not any(call.code for call in chat.lark.calls if call.chat == chat.id)


async def test_refused_content_is_degraded_step_by_step_on_the_record(chat):
    chat.lark.inject(Fault("reply", code=230001))
    plain = await chat.ask("One.", Say("See **the chart**."))
    assert (await chat.reaches(plain, "done"))["replies"][0]["degraded"] == "plain"
    assert chat.answers(plain)[0].endswith("plain text.)\nSee **the chart**.")

    chat.lark.quirks.screens_addresses = True
    masked = await chat.ask("Two.", Say("Write to someone@example.invalid today."))
    assert (await chat.reaches(masked, "done"))["replies"][0]["degraded"] == "masked"
    assert chat.answers(masked)[0].endswith("Write to ███ today.")

    long = await chat.ask("Long.", Say("Some words.\n\n" * 3200 + "someone@example.invalid"))
    await chat.reaches(long, "done")
    await chat.settle()
    assert {reply.msg_type for reply in chat.replies(long)} == {"post"}

    chat.lark.inject(Fault("reply", code=230099))
    held = await chat.hears(await chat.ask("Ask.", escalated("true"), DONE), "has no buttons")
    assert "at id" not in held.text and "Allow for this session" not in held.text
    await chat.hears(await chat.say("no"), "Sent to the agent")
    await until(lambda: "Done." in [reply.text for reply in chat.lark.messages(chat.id)])
    await chat.settle()

    chat.lark.inject(Fault("reply", code=230025, times=2))
    filed = await chat.ask("Three.", Say("Too much markup."))
    assert (await chat.reaches(filed, "done"))["replies"][0]["degraded"] == "file"
    assert b"Too much markup." in chat.lark.resources[chat.replies(filed)[0].content["file_key"]][1]


async def test_when_the_source_is_gone_the_answer_comes_to_the_chat_and_says_so(chat):
    request, gate = await chat.begin("Go.", then=[DONE])
    await chat.lark.recall(request.id, notify=False)
    gate.set()
    await until(lambda: len(chat.lark.messages(chat.id)) == 3)
    _, answer, note = chat.lark.messages(chat.id)
    assert (answer.text, note.text.startswith("The answer above is for a message")) == ("Done.", True)
