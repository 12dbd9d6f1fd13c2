"""Who may answer an approval or a question, how, and for how long."""

import pytest

from bot.demo.lark import Fault
from bot.demo.model import Say, Wait, escalated, patch
from tests.journeys.steps import WHICH
from tests.journeys.world import ADMIN
from tests.waiting import until

COLLEAGUE = "ou_colleague"


def outside(chat):
    folder = chat.world.folder / f"outside-{chat.id}"
    folder.mkdir(exist_ok=True)
    return folder / "file"


async def approval(chat, *then):
    request = await chat.ask("Go.", escalated(f"echo x >> {outside(chat)}", "To write the file."), *then, Say("Done."))
    return request, await chat.hears(request, "Run this command?")


async def test_what_is_too_long_to_review_is_declined(chat):
    request = await chat.ask("Go.", patch(f"*** Add File: {outside(chat)}\n+{'x' * 100_000}"), Say("Done."))
    await chat.hears(request, "too long to review")
    await chat.reaches(request, "done")
    assert not outside(chat).exists()


async def test_hidden_characters_and_mentions_in_a_command_are_shown_as_text(chat):
    request = await chat.ask("Go.", escalated("echo \u202eok <at id=all></at>", "<at id=ou_x></at>"), Say("Done."))
    card = await chat.hears(request, "Run this command?")
    assert "\\u202eok ＜at id=all>" in card.text
    assert [mention.id for mention in card.mentions] == [chat.user]
    await chat.hears(await chat.say("/deny"), "Sent to the agent")


@pytest.mark.parametrize(("typed", "allowed"), [("Yes!", True), ("/approve", True), ("no", False)])
async def test_a_typed_reply_answers_an_approval(chat, typed, allowed):
    request, _ = await approval(chat)
    await chat.hears(await chat.say(typed), "Sent to the agent")
    await chat.reaches(request, "done")
    assert (outside(chat).exists(), chat.prompts) == (allowed, ["Go."])


async def test_other_words_approve_nothing_and_wait_their_turn(chat):
    _, card = await approval(chat)
    other = await chat.ask("Yes, but use another file.", Say("I will."))
    await chat.hears(await chat.say("/status"), "waiting for an answer")
    await chat.click(card, "Decline")
    await chat.reaches(other, "done")
    await chat.hears(await chat.say("/approve"), "No approval is waiting")
    assert not outside(chat).exists()


async def test_a_yes_that_was_typed_for_an_earlier_card_approves_nothing_and_is_no_task(chat):
    request, first = await approval(chat, escalated("touch second"))
    late = await chat.say("yes", notify=False)
    await chat.click(first, "Decline")
    second = await chat.hears(request, "touch second")
    await chat.lark.redeliver(late.id)
    await chat.hears(late, "changed nothing")
    await chat.click(second, "Decline")
    await chat.reaches(request, "done")
    assert (chat.read("second"), chat.prompts) == (None, ["Go."])


async def test_a_card_that_has_not_arrived_cannot_be_approved(chat):
    down = chat.lark.inject(Fault("reply", status=502, times=None))
    request = await chat.ask("Go.", escalated("touch unseen"), Say("Done."))
    await until(lambda: down.hits)
    early = await chat.say("ok")
    chat.lark.faults.clear()
    await chat.hears(early, "changed nothing")
    await chat.click(await chat.hears(request, "Run this command?"), "Decline")
    await chat.reaches(request, "done")
    assert chat.read("unseen") is None


async def test_what_lark_will_not_show_in_full_is_declined(chat):
    chat.lark.inject(Fault("reply", code=230022))
    request = await chat.ask("Go.", patch(f"*** Add File: {outside(chat)}\n+{'x' * 9000}"), Say("Done."))
    await chat.hears(request, "would not show the agent's question in full")
    await chat.reaches(request, "done")
    assert not outside(chat).exists()


async def test_a_task_that_quotes_an_answered_question_is_run(chat):
    request = await chat.ask("Go.", WHICH, Say("Done."))
    await chat.click(card := await chat.hears(request, "Which database?"), "SQLite")
    await chat.reaches(await chat.ask("Use the other after all.", Say("Done."), quoting=card.id), "done")


async def test_only_the_owner_or_an_admin_counts(world):
    chat = world.chat(group=True)
    chat.grant_to(chat.user, COLLEAGUE)
    request, card = await approval(chat)
    assert "Only the person" in await chat.click(card, "Allow", sender=COLLEAGUE)
    assert "Only the person" in await chat.click(card, "Decline", sender="ou_stranger")
    await chat.hears(await chat.say("yes", sender=COLLEAGUE, quoting=card.id), "Only the person")
    assert not outside(chat).exists()
    await chat.say("yes", sender=ADMIN, quoting=card.id, mention_bot=False)
    await chat.hears(request, "By an admin")
    await chat.reaches(request, "done")
    assert outside(chat).exists()


@pytest.mark.parametrize("keys", [{"approvals": "admin"}, {"sandbox": "read-only"}])
async def test_a_project_can_require_an_admin(world, keys):
    direct = world.chat(**keys)
    await direct.hears(await direct.ask("Go.", escalated("touch x"), Say("Done.")), "none is in this chat")
    chat = world.chat(group=True, **keys)
    request, card = await approval(chat)
    assert "An admin must allow" in card.text
    assert "only an admin" in await chat.click(card, "Allow")
    await chat.click(card, "Allow", sender=ADMIN)
    await chat.reaches(request, "done")
    assert outside(chat).exists()


async def test_an_owner_whose_grant_was_taken_back_cannot_allow(chat):
    request, card = await approval(chat)
    chat.revoke()
    assert "Only the person" in await chat.click(card, "Allow")
    await chat.hears(await chat.say("/stop"), "Stopped")
    await chat.hears(request, "No answer is needed")
    assert "out of date" in await chat.click(card, "Allow", version=0, sender=ADMIN)
    assert not outside(chat).exists()


async def test_an_unanswered_approval_is_declined(world, chat):
    world.deadlines(approval=1)
    request = await chat.ask("Go.", escalated(f"touch {outside(chat)}"), Say("I was not allowed to."))
    story = await chat.reaches(request, "done")
    assert [(asked["choice"], asked["answered_by"]) for asked in story["questions"]] == [("decline", None)]
    assert not outside(chat).exists()


async def test_an_unanswered_question_pauses_the_request(world, chat):
    world.deadlines(question=4)
    request = await chat.ask("Go.", WHICH, Say("Never said."))
    await chat.hears(request, "not answered in time")
    assert (await chat.audit(request))["state"] == "paused"
    assert "out of date" in await chat.click(await chat.hears(request, "No answer is needed"), "SQLite", version=0)

    await chat.ask("/resume", Say("Done."))
    await chat.reaches(request, "done")
    assert '"question": "Which database?",\n   "answer": null' in chat.prompts[1]


async def test_a_turn_that_waits_for_a_person_takes_up_no_capacity(world):
    waiting = [world.chat() for _ in range(4)]
    for chat in waiting:
        await chat.hears(await chat.ask("Go.", WHICH, Wait()), "Which database?")
    other = world.chat()
    await other.reaches(await other.ask("Me too.", Say("Done.")), "done")
    for chat in waiting:
        await chat.hears(await chat.say("/stop"), "Stopped")
