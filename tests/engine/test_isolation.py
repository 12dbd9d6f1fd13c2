"""No chat stalls another, and no flood stalls a stop or fills the store."""

import asyncio
import json

import pytest

from bot.demo.lark import Fault, Quirks
from bot.demo.model import Say, escalated
from tests.journeys.steps import DONE
from tests.waiting import until


def sent_to(chat):
    return [message.text for message in chat.lark.messages(chat.id) if message.from_bot]


def stored_in(chat, kind="message"):
    query = "SELECT length(body) FROM inbox JOIN contents ON contents.id = content_id WHERE chat_id = ? AND kind = ?"
    return [size for (size,) in chat.world.rows(query, chat.id, kind)]


async def test_slow_downloads_hold_up_no_other_chat_and_end_on_stop(world, chat):
    slow = [world.chat(project=chat.project) for _ in range(9)]
    crawling = world.lark.inject(Fault("download", bytes_per_second=50_000, times=None))
    file = {"file_key": world.lark.upload("file", bytes(20_000_000)), "file_name": "slow.zip"}
    requests = [await each.post("file", file) for each in slow]
    await until(lambda: crawling.hits == len(slow))
    await chat.reaches(await chat.ask("Go.", DONE), "done")
    for each, request in zip(slow, requests, strict=True):
        await each.say("/stop")
        await each.reaches(request, "stopped")
    await until(lambda: not list((world.folder / "data-shared").rglob("*slow.zip")))


async def test_chats_on_which_lark_hangs_hold_up_no_other(world, chat):
    hung = [world.chat(project=chat.project) for _ in range(16)]
    faults = [world.lark.inject(Fault(None, chat=each.id, gate=asyncio.Event(), times=None)) for each in hung]
    for each in hung:
        await each.say("/help")
    await until(lambda: all(fault.hits for fault in faults))
    await chat.settle()
    assert [fault.hits for fault in faults] == [1] * 16  # so it did not wait for any of them to run out of time


@pytest.mark.parametrize(
    "text",
    ["| a | b |\n|---|---|\n" + "| 12345 | 67890 |\n" * 110_000, ">" * 50 + " Deep.\n" * 25_000, ">" * 50 + " Short."],
    ids=["2 MB table", "long deep quote", "short deep quote"],
)
async def test_an_answer_over_the_limits_comes_as_a_preview_and_one_file(chat, text):
    request = await chat.ask("Go.", Say(text))
    await chat.reaches(request, "done")
    await chat.settle()
    preview, file = chat.replies(request)
    assert "whole answer follows as a file" in preview.text and text[:50] in preview.text
    assert chat.lark.resources[file.content["file_key"]] == ("answer.md", text.encode())


async def test_an_answer_whose_preview_is_screened_does_not_come_as_a_file(chat):
    chat.lark.quirks.screens_addresses = True
    request = await chat.ask("Go.", Say(">" * 50 + " Write to someone@example.invalid"))
    await chat.reaches(request, "unverified")
    await chat.hears(request, "withheld")
    assert {reply.msg_type for reply in chat.replies(request)} == {"post"}


async def test_a_stop_goes_ahead_of_a_flood_of_receipts_and_refusals(world, chat):
    await chat.begin("Go.", then=[Say("Never said.")])
    chat.lark.quirks = Quirks()  # with Lark's rate limit
    for number in range(250):
        await chat.say(f"Task {number}.")
    stop = await chat.say("/stop")
    await chat.hears(stop, "Stopped:")
    owed = "SELECT lane FROM notices WHERE due_at IS NOT NULL UNION SELECT lane FROM replies WHERE due_at IS NOT NULL"
    await until(lambda: not any(lane.split("/")[0] == chat.id for (lane,) in world.rows(owed)))

    sent = sent_to(chat)
    stopped = next(number for number, text in enumerate(sent) if text.startswith("Stopped:"))
    assert not any(text.startswith("Queued") for text in sent[stopped:])
    refusals = [text.partition("waiting, so ")[2].split()[0] for text in sent if "already have 50" in text]
    assert sum(1 if count == "this" else int(count) for count in refusals) == 200
    assert len(refusals) < 20
    assert not any(call.code for call in chat.lark.calls if call.chat == chat.id)


async def test_a_request_that_has_started_is_not_called_queued(chat):
    first, gate = await chat.begin("One.", then=[DONE])
    await until(lambda: first.reactions)
    queued = await chat.ask("Two.", DONE, notify=False)
    held = chat.lark.inject(Fault("reply", message_id=queued.id, gate=asyncio.Event(), status=502))
    await chat.lark.redeliver(queued.id)
    await until(lambda: held.hits)
    gate.set()
    await chat.reaches(queued, "done")
    held.gate.set()
    await until(lambda: not chat.world.rows("SELECT 1 FROM replies WHERE lane = ? AND due_at >= 0", f"{chat.id}/aside"))
    assert [reply.text for reply in chat.lark.replies_to(queued.id)] == ["Done."]


@pytest.mark.parametrize("group", [False, True])
async def test_a_strangers_flood_is_not_stored_and_a_grant_counts_at_once(world, group):
    chat = world.chat(group=group)
    chat.revoke()
    flood = [await chat.say(f"{number} " + "x" * 20_000) for number in range(30)]
    await chat.hears(flood[0], "don't have access")
    assert len(stored_in(chat)) == 10 and max(stored_in(chat)) < 4096
    await until(lambda: not world.rows("SELECT 1 FROM inbox WHERE consumed_at IS NULL"))
    chat.grant_to(chat.user)
    await chat.reaches(await chat.ask("y" * 20_000, DONE), "done")
    assert chat.asked == ["y" * 20_000]
    refused = [json.loads(facts)["chat"] for (facts,) in world.rows("SELECT facts FROM records WHERE kind = 'refused'")]
    assert refused.count(chat.id) == 10


@pytest.mark.parametrize("group", [False, True])
async def test_a_revoked_person_can_stop_their_work_after_a_flood(world, group):
    chat = world.chat(group=group)
    request, _ = await chat.begin("Go.", then=[Say("Never said.")])
    chat.revoke()
    for _ in range(12):
        await chat.say("Let me in.")
    await chat.say("/stop")
    await chat.reaches(request, "stopped")


async def test_a_strangers_clicks_are_not_stored_without_end(world):
    chat = world.chat(group=True)
    request = await chat.ask("Go.", escalated("true"), DONE)
    card = await chat.hears(request, "Run this command?")
    assert all(["Only the person" in await chat.click(card, "Allow", sender="ou_clicker") for _ in range(15)])
    assert len(stored_in(chat, "click")) == 10
    await chat.click(card, "Allow")
    await chat.reaches(request, "done")


async def test_recalled_chatter_is_not_stored_without_end_and_hides_no_real_recall(world):
    chat = world.chat(group=True)
    _, gate = await chat.begin("Go.", then=[DONE])
    queued, overtaken = await chat.say("Queued."), await chat.say("Overtaken by its recall.", notify=False)
    for _ in range(70):
        await chat.lark.recall((await chat.say("Lunch?", sender="ou_chatty", mention_bot=False)).id)
    assert len(stored_in(chat, "recall")) == 60
    late = chat.lark.event(overtaken.id)
    for message in (queued, overtaken):
        await chat.lark.recall(message.id)
    await chat.lark.push(late)
    await chat.reaches(queued, "stopped")
    gate.set()
    await chat.settle()
    assert await chat.audit(overtaken) is None
