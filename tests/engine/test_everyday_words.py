"""Bare words that do what they say, Chinese command names, and mistyped commands."""

import pytest

from bot.demo.model import Say, ask, escalated, question, report
from tests.journeys.steps import BLOCKED, DONE


async def runs_as_a_request(chat, text, **how):
    await chat.reaches(await chat.ask(text, DONE, **how), "done")
    return text in chat.prompts[-1]


@pytest.mark.parametrize("word", ["Stop!", "停"], ids=["en", "zh"])
async def test_a_bare_stop_ends_ones_own_turn_and_is_otherwise_a_message(chat, word):
    request, _ = await chat.begin("Go.")
    await chat.hears(await chat.say(word), "Stopped:")
    await chat.reaches(request, "stopped")
    assert len(chat.prompts) == 1
    assert await runs_as_a_request(chat, word)


async def test_a_bare_stop_leaves_another_persons_turn_alone(world):
    chat = world.chat(group=True)
    chat.grant_to(chat.user, "ou_other")
    request, gate = await chat.begin("Go.", then=[DONE])
    await chat.say("stop", mention_bot=False)
    other = await chat.ask("stop", DONE, sender="ou_other")
    await chat.receipt(other)
    gate.set()
    await chat.reaches(request, "done")
    await chat.reaches(other, "done")


async def test_a_bare_stop_is_for_pending_work_and_not_for_held_work(world, chat):
    held = await chat.ask("One.", *BLOCKED)
    await chat.reaches(held, "held")
    assert await runs_as_a_request(chat, "stop")
    world.configure(delay_seconds=3600)
    pending = await chat.ask("Two.", report("More."), Say("Half."))
    await chat.hears(pending, "Not finished yet")
    await chat.say("stop")
    await chat.reaches(pending, "stopped")


async def test_a_bare_stop_works_after_the_grant_is_gone(chat):
    request, _ = await chat.begin("Go.")
    chat.revoke()
    await chat.say("停")
    await chat.reaches(request, "stopped")


async def test_a_word_that_the_agent_offers_as_an_option_answers_its_question(chat):
    request = await chat.ask("Go.", ask(question("Go on?", "Retry", "Cancel")), DONE)
    await chat.hears(request, "Go on?")
    await chat.say("cancel")
    await chat.reaches(request, "done")
    assert '["cancel"]' in chat.model_calls[-1].outputs[-1]


async def test_a_bare_continue_takes_up_exactly_one_hold(chat):
    assert await runs_as_a_request(chat, "continue")
    first = await chat.ask("One.", *BLOCKED)
    await chat.reaches(first, "held")
    word = await chat.ask("继续吧", DONE)
    await chat.reaches(word, "done")
    assert (await chat.audit(first))["continued_by"] == [word.id]
    for text in ("Two.", "Three."):
        await chat.reaches(await chat.ask(text, *BLOCKED), "held")
    assert await runs_as_a_request(chat, "Go on.")


@pytest.mark.parametrize("word", ["go on", "/continue"])
async def test_recalling_the_word_stops_the_request_that_it_made(chat, word):
    await chat.reaches(await chat.ask("One.", *BLOCKED), "held")
    request, _ = await chat.begin(word)
    await chat.lark.recall(request.id)
    await chat.reaches(request, "stopped")


async def test_a_bare_continue_does_not_take_up_another_persons_hold(world):
    chat = world.chat(group=True)
    chat.grant_to(chat.user, "ou_other")
    held = await chat.ask("One.", *BLOCKED)
    await chat.reaches(held, "held")
    assert await runs_as_a_request(chat, "go on", sender="ou_other")
    assert (await chat.audit(held))["continued_by"] == []


@pytest.mark.parametrize(("word", "allowed"), [("好的，可以", True), ("No, thanks.", False)], ids=["yes", "no"])
async def test_an_everyday_word_answers_an_approval_and_is_otherwise_a_message(chat, word, allowed):
    request = await chat.ask("Go.", escalated("touch ran"), DONE)
    await chat.hears(request, "Run this command?")
    await chat.say(word)
    await chat.reaches(request, "done")
    assert (chat.path / "ran").exists() == allowed
    assert await runs_as_a_request(chat, word)


@pytest.mark.parametrize(
    ("options", "answer"),
    [(("No", "Yes (Recommended)"), "Yes (Recommended)"), (("Yes, all", "Yes, one", "No"), "sure")],
    ids=["clear", "unclear"],
)
async def test_an_everyday_yes_picks_the_option_of_a_yes_or_no_question(chat, options, answer):
    request = await chat.ask("Go.", ask(question("Delete it?", *options)), DONE)
    await chat.hears(request, "Delete it?")
    await chat.say("sure")
    await chat.reaches(request, "done")
    assert f'["{answer}"]' in chat.model_calls[-1].outputs[-1]


@pytest.mark.parametrize(
    ("typed", "hint"),
    [("/stauts", "Did you mean /status?"), ("/状太", "Did you mean /状态?"), ("/tmp is full", "/help lists")],
    ids=["en", "zh", "nothing-close"],
)
async def test_a_mistyped_command_gets_one_line(chat, typed, hint):
    assert "\n" not in (await chat.hears(await chat.say(typed), hint)).text
    assert chat.prompts == []


async def test_a_misused_command_gets_its_own_line_of_the_help(chat):
    reply = await chat.hears(await chat.say("/结束 1 2"), "what follows /kill,")
    assert [line[:10] for line in reply.text.splitlines()[1:]] == ["/ps, /kill"]
