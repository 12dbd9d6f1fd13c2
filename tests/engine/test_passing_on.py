"""A queued request that is passed to the running turn is read there or runs by itself, and never both."""

from dataclasses import replace

import pytest

from bot.demo.lark import Fault
from bot.demo.lark.message import card_buttons
from bot.demo.model import run
from tests.journeys.steps import DONE
from tests.journeys.world import ADMIN
from tests.waiting import until

PASS = "Add to the running task"
TEXT = "Use tabs."


async def queue_behind(chat, **how):
    running, gate = await chat.begin("Format it.", then=[run("true"), DONE])
    queued = await chat.say(TEXT, **how)
    return running, gate, queued, await chat.receipt(queued)


async def is_sent(chat, queued):
    done = "SELECT 1 FROM errands WHERE done_at IS NOT NULL AND origin LIKE ?"
    await until(lambda: chat.world.rows(done, f"%{queued.id}%"))


def times_read(chat):
    said = [item["content"][0]["text"] for item in chat.model_calls[-1].body["input"] if item.get("role") == "user"]
    return sum(TEXT in text for text in said)


async def test_it_is_read_once_by_the_running_turn_and_gets_no_turn_of_its_own(chat):
    running, gate, queued, card = await queue_behind(chat)
    assert await chat.click(card, PASS) == "On it."
    assert "out of date" in await chat.click(card, PASS, version=0)
    await is_sent(chat, queued)
    await chat.hears(await chat.say("/queue clear"), "Nothing is queued")
    await chat.hears(await chat.say("/status"), "added to a running task")
    gate.set()
    story = await chat.reaches(queued, "passed_on")
    assert (story["turns"], story["passed_to"]) == ([], {"turn": running.id, "status": "taken"})
    (steer,) = (await chat.reaches(running, "done"))["turns"][0]["steers"]
    assert (steer["message_id"], times_read(chat)) == (queued.id, 1)
    await until(lambda: card.text.startswith("Added to the running task"))
    assert card_buttons(card.content) == {}


async def test_if_the_turn_ends_between_the_click_and_the_sending_it_runs_by_itself(chat):
    _, gate, queued, card = await queue_behind(chat)
    check = chat.gate_source(queued)
    await chat.click(card, PASS)
    await until(lambda: check.hits)
    gate.set()
    await chat.reaches(queued, "done")
    check.gate.set()
    await is_sent(chat, queued)
    assert (len(chat.prompts), times_read(chat)) == (2, 1)
    await until(lambda: "runs as its own task" in card.text and card.text.startswith("Not added"))


async def test_if_the_turn_is_interrupted_before_it_reads_it_runs_by_itself(chat):
    _, _, queued, card = await queue_behind(chat)
    await chat.click(card, PASS)
    await is_sent(chat, queued)
    await chat.say("/pause")
    assert (await chat.reaches(queued, "done"))["passed_to"]["status"] == "missed"
    assert times_read(chat) == 1


async def test_a_click_after_it_has_run_changes_nothing(chat):
    _, gate, queued, card = await queue_behind(chat)
    gate.set()
    await chat.reaches(queued, "done")
    assert "out of date" in await chat.click(card, PASS)
    assert (await chat.audit(queued))["passed_to"] is None


async def test_if_the_history_cannot_show_whether_it_was_read_it_is_not_run_again(own_world):
    own_world.agent.guarantees = replace(own_world.agent.guarantees, keeps_turn_ids=False)
    chat = own_world.chat()
    await own_world.service.start()
    _, gate, queued, card = await queue_behind(chat)
    await chat.click(card, PASS)
    await is_sent(chat, queued)
    gate.set()
    await chat.hears(queued, "I have not run it again")
    assert ((await chat.audit(queued))["state"], times_read(chat)) == ("failed", 1)


@pytest.mark.parametrize(("trouble", "state", "reads"), [("edit", "stopped", 0), ("outage", "done", 1)])
async def test_words_that_are_edited_or_cannot_be_checked_are_not_passed_on(chat, trouble, state, reads):
    running, gate, queued, card = await queue_behind(chat)
    if trouble == "edit":
        chat.lark.edit(queued.id, "Use spaces.")
    else:
        chat.lark.inject(Fault("get", message_id=queued.id, status=500, times=None))
    await chat.click(card, PASS)
    await is_sent(chat, queued)
    chat.lark.faults.clear()
    gate.set()
    await chat.reaches(running, "done")
    assert (await chat.reaches(queued, state))["passed_to"]["status"] == "missed"
    assert times_read(chat) == reads


async def test_the_permissions_are_those_of_steer(world):
    chat = world.chat(group=True)
    chat.grant_to(chat.user, "ou_other")
    _, gate, queued, card = await queue_behind(chat)
    others = await chat.say("Another thing.", sender="ou_other")
    assert (await chat.receipt(others)).msg_type == "post"
    for sender in ("ou_other", ADMIN):
        assert "Only the person" in await chat.click(card, PASS, sender=sender)
    chat.grant_to(chat.user, "ou_other", ADMIN)
    assert await chat.click(card, PASS, sender=ADMIN) == "On it."
    await is_sent(chat, queued)
    gate.set()
    await chat.reaches(queued, "passed_on")
    await chat.reaches(others, "done")


async def test_only_plain_text_is_offered(chat):
    running, _ = await chat.begin("Format it.")
    for message in (
        await chat.say("/goal Go."),
        await chat.say("/plan Go."),
        await chat.say("So?", quoting=running.id),
    ):
        assert (await chat.receipt(message)).msg_type == "post"
    await chat.hears(await chat.say("/stop"), "Stopped:")


async def test_a_task_is_not_offered_to_a_read_only_turn(chat):
    _, gate = await chat.begin("/ask Where is it?", then=[DONE])
    queued = await chat.ask(TEXT, DONE)
    assert PASS not in (await chat.receipt(queued)).text
    gate.set()
    await chat.reaches(queued, "done")
