"""What Codex produces before its answer, without waiting for anyone: questions and images."""

import base64

from bot.demo.model import IMAGE, Collect, Say, Wait, ask_aside, draw, run
from tests.journeys import codex_home
from tests.journeys.images import png
from tests.journeys.steps import DONE, REPORT
from tests.waiting import until

WHICH = ask_aside({"title": "Which database?", "options": ["SQLite", "PostgreSQL"]})


def images(chat, request):
    sent = (reply for reply in chat.replies(request) if reply.msg_type == "image")
    return [chat.lark.resources[reply.content["image_key"]][1] for reply in sent]


async def heard(chat, words):
    """Wait until the model is called with an input that has these words."""
    return await until(lambda: next((call for call in chat.model_calls if words in call.prompt), None))


async def test_a_question_shows_at_once_its_answer_reaches_the_turn_and_the_work_continues(real):
    chat = real.chat("code")
    request = await chat.ask("Go.", WHICH, run("until test -e end; do sleep .05; done"), Collect(), *REPORT)
    chat.expect(DONE)
    card = await chat.hears(request, "Which database?")
    assert (await chat.audit(request))["state"] == "running"
    await chat.click(card, "PostgreSQL")
    await until(lambda: real.log("answer_delivered")[-1:] and real.log("answer_delivered")[-1]["turn"] == request.id)
    (chat.path / "end").touch()
    story = await chat.reaches(request, "done")
    call = await heard(chat, "PostgreSQL")
    assert call.turn_id == story["turns"][0]["native_turn_id"] and "Which database?" in call.prompt
    assert chat.answers(request) == ["Half done.", "Done."]


async def test_a_question_that_its_turn_outran_is_shown_and_a_reply_is_a_new_request(real):
    chat = real.chat("code")
    request = await chat.ask("Go.", WHICH, Say("I chose SQLite for now."))
    await chat.reaches(request, "done")
    card = await chat.hears(request, "send it as a reply")
    assert "Which database?" in card.text and "2. PostgreSQL" in card.text
    await chat.reaches(await chat.ask("2", DONE, quoting=card.id), "done")


async def test_a_generated_image_is_sent_while_the_turn_runs_and_only_once(real_either):
    chat = real_either
    request, gate = await chat.begin("Draw.", draw("A cat."), then=REPORT)
    chat.expect(DONE)
    await until(lambda: images(chat, request))
    gate.set()
    await chat.reaches(request, "done")
    assert images(chat, request) == [base64.b64decode(IMAGE)]


async def test_an_image_that_could_not_be_made_is_reported_and_holds_nothing(real):
    request = await (chat := real.chat()).ask("Draw.", draw(" "), *REPORT)
    chat.expect(DONE)
    await chat.hears(request, "image could not be")
    assert len((await chat.reaches(request, "done"))["turns"]) == 2


async def test_the_image_tool_cannot_read_what_is_hidden(real):
    chat = real.chat()
    (hidden := chat.path / "private.png").write_bytes(png(3))
    chat.set(hidden_roots=[str(hidden)])
    request = await chat.ask("Draw.", draw("The same.", referenced_image_paths=[str(hidden)]), DONE)
    await chat.reaches(request, "done")
    assert images(chat, request) == [] and "unable to read" in chat.model_calls[-1].outputs[-1]


async def test_what_came_while_carryon_was_down_is_carried_afterwards(own_world):
    codex_home.make_real(own_world)
    await own_world.service.start()
    chat, held = own_world.chat("code"), Wait()
    request, gate = await chat.begin("Go.", then=[WHICH, draw("A cat."), held, DONE, DONE])
    await own_world.service.stop()
    gate.set()
    await until(held.reached.is_set)
    await own_world.service.start()
    await chat.hears(request, "Which database?")
    await chat.hears(await chat.say("Neither: use files."), "to the agent.")
    await until(lambda: own_world.log("answer_delivered"))
    held.gate.set()
    await heard(chat, "Neither: use files.")
    await chat.reaches(request, "done")
    assert len(images(chat, request)) == 1
    await own_world.check_records()
