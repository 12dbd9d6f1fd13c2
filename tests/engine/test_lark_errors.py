"""What becomes of an answer when Lark gives an error, and whether the advice for it works."""

import pytest

from bot.demo.lark import Fault
from bot.demo.model import Say, Tool, report
from tests.journeys.sent import came_with
from tests.journeys.steps import DONE
from tests.lark_advice import follow
from tests.waiting import until


def said(chat):
    return [message for message in chat.lark.messages(chat.id) if message.from_bot]


@pytest.mark.parametrize("code", [230019, 230050, 230054, 230111, 239999])
async def test_an_answer_that_cannot_be_a_reply_is_a_new_message(chat, code):
    chat.lark.inject(Fault("reply", chat=chat.id, code=code, times=None))
    await chat.reaches(await chat.ask("Go.", Say("Done.")), "done")
    await until(lambda: "sent it separately" in said(chat)[-1].text)
    assert [(message.text, message.parent_id) for message in said(chat)[:-1]] == [("Done.", None)]


async def test_an_answer_that_cannot_be_a_reply_stays_in_its_topic(world):
    chat = world.chat(group=True)
    await chat.say("Look.", thread_id=(topic := f"omt_{chat.id}"), mention_bot=False)
    request = await chat.ask("Go.", DONE, thread_id=topic, notify=False)
    secret = await chat.say("This one vanishes too.", thread_id=topic, mention_bot=False)
    for message in (request, secret):
        chat.lark.inject(Fault("reply", message_id=message.id, code=230111, times=None))
    await chat.lark.redeliver(request.id)
    await chat.reaches(request, "done")
    assert (said(chat)[0].text, said(chat)[0].thread_id) == ("Done.", topic)


async def test_a_chat_that_takes_no_cards_gets_their_words(chat):
    for api in ("reply", "create"):
        chat.lark.inject(Fault(api, chat=chat.id, code=230054, times=None, msg_type="interactive"))
    request = await chat.ask("Go.", report("More.", blocked_on="A key."), Say("Half."))
    assert (await chat.hears(request, "A key.")).msg_type == "post"


@pytest.mark.parametrize("fault", ["muted_chats", "unavailable_chats", "external_chats"])
async def test_the_answer_arrives_once_the_advice_in_the_log_is_followed(world, chat, fault):
    getattr(chat.lark, fault).add(chat.id)
    request = await chat.ask("Go.", DONE)
    line = await until(lambda: next((it for it in world.log("reply_not_sent") if it["request"] == request.id), None))
    follow(line["fix"], chat.lark)
    await chat.settle()
    await chat.reaches(request, "done")


async def test_an_answer_verifies_once_the_advice_on_scopes_is_followed(world):
    chat = world.chat(group=True)
    chat.lark.scopes.remove("im:message.group_msg")
    follow((await chat.hears(await chat.ask("Go.", DONE), "could not confirm that it arrived")).text, chat.lark)
    await chat.reaches(await chat.ask("Again.", DONE), "done")


async def test_work_continues_once_the_advice_on_its_card_is_followed(world):
    chat = world.chat(group=True)
    chat.lark.scopes.remove("im:message.group_msg")
    request = await chat.ask("Go.", report("More."), Say("Half."))
    follow((await chat.hears(request, "does not let me read the original")).text, chat.lark)
    again = await chat.ask("Something else.", report("More."), Say("Half."))
    chat.expect(DONE)
    await chat.reaches(again, "done")


async def test_a_quote_is_read_once_the_advice_on_scopes_is_followed(world):
    chat = world.chat(group=True)
    chat.lark.scopes.remove("im:message.group_msg")
    theirs = await chat.say("It crashes.", mention_bot=False)
    request = await chat.ask("Why?", DONE, quoting=theirs.id)
    await chat.reaches(request, "unverified")
    follow((await chat.hears(request, "• the quoted message")).text, chat.lark)
    await chat.reaches(await chat.ask("Why?", DONE, quoting=theirs.id), "done")
    assert came_with(chat.prompts[1])["quoted_message"]["text"] == "It crashes."


async def test_a_file_is_sent_once_the_advice_on_scopes_is_followed(chat):
    chat.lark.scopes.remove("im:resource")
    send = Tool("send_file", {"path": ".codex/config.toml"})
    follow((await chat.hears(await chat.ask("Go.", send, DONE), "would not take a file")).text, chat.lark)
    request = await chat.ask("Again.", send, DONE)
    await until(lambda: any(reply.msg_type == "file" for reply in chat.replies(request)))


@pytest.mark.parametrize(("code", "words"), [(234037, "over the size limit"), (234019, None)])
async def test_a_download_that_lark_refuses_is_explained_or_retried(chat, code, words):
    chat.lark.inject(Fault("download", chat=chat.id, code=code))
    request = await chat.post("file", {"file_key": chat.lark.upload("file", b"x"), "file_name": "a.zip"}, DONE)
    await chat.reaches(request, "done")
    assert ("file" in came_with(chat.prompts[0])["attached"][0]) == (words is None)
    await chat.hears(request, words or "Done.")
