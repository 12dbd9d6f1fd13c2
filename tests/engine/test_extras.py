"""Questions that a turn does not wait for, and the guards on the images that it generates."""

import pytest

from bot.demo.model import Say, ask_aside, draw, escalated
from core.turns import send_file
from tests.journeys.images import png
from tests.journeys.steps import DONE, WHICH
from tests.waiting import until

COLOUR = {"title": "Which colour?", "options": ["Red", "Blue"]}
NAME = {"title": "What name?"}


async def answer(chat, text, **how):
    delivered = len(chat.world.log("answer_delivered"))
    await chat.hears(await chat.say(text, **how), "to the agent.")
    await until(lambda: len(chat.world.log("answer_delivered")) > delivered)


def inputs(chat):
    return str([item for item in chat.model_calls[-1].body["input"] if item.get("role") == "user"])


async def test_a_reply_answers_its_card_and_a_plain_message_answers_all_that_are_left(chat):
    questions = ask_aside(COLOUR, NAME, {"title": "What size?"})
    request, gate = await chat.begin("Go.", questions, then=[Say("Early."), DONE])
    card, _ = await chat.hears(request, "Which colour?"), await chat.hears(request, "What size?")
    await answer(chat, "2", quoting=card.id)
    await answer(chat, "Bo, and small.")
    gate.set()
    story = await chat.reaches(request, "done")
    assert [it["answer"] for it in story["questions"]] == ["Blue", "Bo, and small.", "Bo, and small."]
    assert "Blue" in inputs(chat) and "Bo, and small." in inputs(chat) and len(story["turns"]) == 1


async def test_a_plain_message_is_for_the_question_that_the_turn_waits_at(chat):
    request = await chat.ask("Go.", ask_aside(COLOUR), WHICH, DONE)
    await chat.hears(request, "Which colour?")
    await chat.hears(request, "Which database?")
    await chat.say("2")
    story = await chat.reaches(request, "done")
    assert {it["kind"]: it["answer"] for it in story["questions"]} == {"aside": None, "input": "PostgreSQL"}


async def test_a_yes_beside_an_aside_approves_nothing(chat):
    request = await chat.ask("Go.", ask_aside(NAME), escalated("touch out"), DONE)
    await chat.hears(request, "What name?")
    card = await chat.hears(request, "Run this command?")
    await chat.hears(await chat.say("yes"), "Several questions are waiting")
    await chat.click(card, "Decline")
    await chat.reaches(request, "done")
    assert chat.read("out") is None


async def test_a_colleague_cannot_answer_and_an_open_aside_does_not_stop_the_turns_clock(world):
    chat = world.chat(group=True)
    chat.grant_to(chat.user, "ou_colleague")
    request, _ = await chat.begin("Go.", ask_aside(COLOUR))
    card = await chat.hears(request, "Which colour?")
    await chat.hears(await chat.say("Red", sender="ou_colleague", quoting=card.id), "Only the person")
    world.deadlines(turn=30)
    await chat.hears(request, "reached the time limit")


async def test_an_answer_that_the_turn_never_read_is_reported_and_kept_for_a_resume(chat):
    request, _ = await chat.begin("Go.", ask_aside(COLOUR))
    await chat.hears(request, "Which colour?")
    await answer(chat, "Green.")
    await chat.say("/pause")
    await chat.hears(request, "before it read the answer")
    await chat.reaches(request, "paused")
    await chat.ask("/resume", DONE)
    await chat.reaches(request, "done")
    assert "Green." in chat.prompts[-1]


async def test_an_aside_that_is_too_long_is_reported_once(chat):
    request = await chat.ask("Go.", ask_aside({"title": "x" * 100_001}), ask_aside(NAME), DONE)
    await chat.reaches(request, "done")
    assert sum("too long" in reply.text for reply in chat.replies(request)) == 1


@pytest.mark.parametrize("name", ["link.png", "../another-thread.png", "large.png", "missing.png"])
async def test_an_image_is_sent_only_from_its_threads_folder_and_within_the_limit(world, chat, name, monkeypatch):
    monkeypatch.setattr(send_file, "MAX_BYTES", 200)
    request, gate = await chat.begin("Draw.", then=[draw(name), draw("fine.png"), DONE])
    (folder := world.home / "images" / chat.model_calls[-1].thread_id).mkdir(parents=True)
    (folder.parent / "another-thread.png").write_bytes(png(1))
    (folder / "link.png").symlink_to(folder.parent / "another-thread.png")
    (folder / "large.png").write_bytes(png(1) + bytes(200))
    (folder / "fine.png").write_bytes(png(2))
    gate.set()
    await chat.reaches(request, "done")
    assert [reply.msg_type for reply in chat.replies(request)] == ["post", "image", "post"]
    assert "could not be made or sent" in chat.replies(request)[0].text


async def test_a_message_that_quotes_something_else_does_not_answer_an_aside(chat):
    await chat.reaches(alert := await chat.ask("The disk is full.", DONE), "done")
    request, gate = await chat.begin("Go.", ask_aside({"title": "What name?"}), then=[DONE])
    await chat.hears(request, "What name?")
    await chat.receipt(later := await chat.ask("Look into this one.", DONE, quoting=alert.id))
    gate.set()
    await chat.reaches(later, "done")
    assert "The disk is full." in chat.prompts[-1]
