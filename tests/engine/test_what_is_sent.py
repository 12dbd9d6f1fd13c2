"""Whatever a message holds reaches the agent, or is named to it and in the chat."""

from pathlib import Path

import pytest

from bot.demo.lark import Fault
from bot.demo.model import Say, ask, question, report
from tests.journeys.sent import BY_A_BOT, CARDS, WORDS, came_with, listed_file, text, words_of_card
from tests.journeys.steps import DONE


async def forward(chat, card):
    """The card comes from a chat that the bot is not in."""
    inner = await chat.lark.post("interactive", card, chat=f"oc_ci_{chat.id}", **BY_A_BOT)
    del chat.lark.is_group[inner.chat]
    return inner, await chat.post("merge_forward", {}, DONE, forwarding=[inner], notify=False)


@pytest.mark.parametrize("rows", [[[text("Sum it.")]], [], None], ids=["with words", "no rows", "null rows"])
async def test_the_files_of_a_post_are_passed_on(chat, rows):
    files = [listed_file(chat.lark, "prices.csv"), {"file_key": "f", "file_name": "logs", "is_folder": True}]
    request = await chat.post("post", {"title": "", "content": rows, "files": files}, DONE)
    await chat.reaches(request, "done")
    file, folder = came_with(chat.prompts[0])["attached"]
    assert (Path(file["file"]).name, Path(file["file"]).read_text()) == ("1-prices.csv", "1,2")
    assert folder == {"not_passed_on": "logs"}
    await chat.hears(request, "• logs: Lark does not let me download folders")


async def test_the_same_words_with_another_file_ask_something_else(world, chat):
    world.configure(delay_seconds=3600)
    posts = [{"content": [[text("Sum it.")]], "files": [listed_file(chat.lark, "a.csv")]} for _ in range(2)]
    first = await chat.post("post", posts[0], report("More."), Say("Half."))
    card = await chat.hears(first, "Not finished yet")
    await chat.reaches(await chat.post("post", posts[1], DONE), "done")
    chat.expect(DONE)
    await chat.click(card, "Continue now", version=0)
    await chat.reaches(first, "done")


@pytest.mark.parametrize("swapped", [True, False], ids=["swapped", "not listed by the API"])
async def test_only_another_file_makes_a_post_edited(chat, swapped):
    post = {"content": [[text("Sum it.")]], "files": [listed_file(chat.lark, "a.csv")]}
    request = await chat.post("post", post, report("More."), Say("Half."), notify=False)
    chat.lark.revise(request, post | {"files": [listed_file(chat.lark, "a.csv")] * swapped})
    chat.expect(DONE)
    await chat.lark.redeliver(request.id)
    await (chat.held(request, "source_changed") if swapped else chat.reaches(request, "done"))


@pytest.mark.parametrize("version", CARDS)
@pytest.mark.parametrize("where", ["sent", "quoted", "topic", "topic, by direct parent"])
async def test_a_card_is_read_wherever_it_turns_up(world, where, version):
    chat = world.chat(group=where != "sent")
    chat.lark.quirks.thread_parent_is_root = where != "topic, by direct parent"
    topic = f"omt_{chat.id}" if where.startswith("topic") else None
    if where == "sent":
        request = await chat.post("interactive", CARDS[version], DONE)
    else:
        card = await chat.post("interactive", CARDS[version], group=True, thread_id=topic, **BY_A_BOT)
        await chat.say("Oh no.", mention_bot=False, thread_id=topic)
        request = await chat.ask("Fix it.", DONE, thread_id=topic, quoting=None if topic else card.id)
    await chat.reaches(request, "done")
    data = came_with(chat.prompts[0])
    assert words_of_card(data.get("quoted_message", data)) == WORDS
    assert chat.answers(request) == ["Done."]


@pytest.mark.parametrize("version", CARDS)
@pytest.mark.parametrize("way", ["with the bundle", "by its own id"])
async def test_a_forwarded_card_is_read(chat, way, version):
    inner, request = await forward(chat, CARDS[version])
    if way == "with the bundle":
        chat.lark.quirks.bundles_refuse_card_json = False
    else:
        chat.lark.is_group[inner.chat] = True
    await chat.lark.redeliver(request.id)
    await chat.reaches(request, "done")
    assert words_of_card(came_with(chat.prompts[0])["attached"][0]["forwarded"][0]) == WORDS


@pytest.mark.parametrize(("version", "words"), [("1.0", "test_pay"), ("2.0", "Build failed")])
async def test_a_card_that_lark_only_summarises_is_passed_on_and_named(chat, version, words):
    _, request = await forward(chat, CARDS[version])
    await chat.lark.redeliver(request.id)
    await chat.hears(request, "• a card: Lark gave only a summary")
    await chat.reaches(request, "done")
    (card,) = came_with(chat.prompts[0])["attached"][0]["forwarded"][0]["attached"]
    assert words in card["card"] and "Upgrade" not in card["card"] and card["not_passed_on"] == ["card"]


async def test_the_images_and_unknown_parts_of_a_card_are_named(chat):
    elements = [{"tag": "img", "img_key": f"img_{number}"} for number in range(2)] + [{"tag": "gauge", "level": "high"}]
    request = await chat.post("interactive", {"schema": "2.0", "body": {"elements": elements}}, DONE)
    await chat.hears(request, ":\n• image: Lark would not let me download it\n• gauge: I do not know")
    await chat.reaches(request, "done")
    (card,) = came_with(chat.prompts[0])["attached"]
    assert "level: high" in card["card"] and card["not_passed_on"] == ["image", "gauge"]


@pytest.mark.parametrize(
    "post",
    [
        {"content": [text("Fix "), text("it.")]},
        {"title": None, "content": [[text("Fix it.", href=None, style=None), text(None)]], "files": None},
        {"zh_cn": {"content": [[text("Fix it.")]]}},
    ],
    ids=["flat row", "null fields", "locale"],
)
async def test_an_odd_post_is_read_and_is_not_taken_as_edited(chat, post):
    request = await chat.post("post", post, report("More."), Say("Half."))
    chat.expect(DONE)
    await chat.reaches(request, "done")
    assert chat.prompts[0] == "Fix it."


async def test_a_mention_with_a_null_name_is_read(world):
    chat = world.chat(group=True)
    request = await chat.ask("Go.", report("More."), Say("Half."), notify=False)
    chat.expect(DONE)
    event = chat.lark.event(request.id)
    event["event"]["message"]["mentions"][0]["name"] = None
    chat.lark.inject(Fault("get", message_id=request.id, rewrite=lambda it: it["mentions"][0].update(name=None)))
    assert await chat.lark.push(event) == (200, {})
    await chat.reaches(request, "done")


async def test_a_voice_message_is_its_transcript(chat):
    voice = {"file_key": chat.lark.upload("file", b"OggS"), "duration": 900}
    request = await chat.post(
        "audio", voice | {"speech_to_text": "Run the tests."}, report("More."), Say("Half."), notify=False
    )
    chat.expect(DONE)
    chat.lark.revise(request, voice)  # Only the event is known to have the transcript.
    await chat.lark.redeliver(request.id)
    await chat.reaches(request, "done")
    assert chat.prompts[0] == "Run the tests."


async def test_without_a_transcript_the_chat_is_told_that_the_agent_cannot_hear(chat):
    request = await chat.post("audio", {"file_key": chat.lark.upload("file", b"OggS"), "duration": 900}, DONE)
    await chat.hears(request, "the agent cannot hear it")
    await chat.reaches(request, "done")
    (voice,) = came_with(chat.prompts[0])["attached"]
    assert voice["file"].endswith("1-voice.ogg") and voice["not_passed_on"] == "voice"


@pytest.mark.parametrize(
    ("kind", "content", "name"),
    [
        ("text", {"text": "See this.", "sketch": {"strokes": ["a"]}, "flags": 3, "note": ""}, "sketch"),
        ("text", {"text": "", "sketch": "a"}, "sketch"),
        ("post", {"content": [[text("See this.")]], "docs": [{"token": "d1"}], "tags": []}, "docs"),
        ("post", {"content": [[text("See this.", footnote="Not on Friday.", style=["bold"])]]}, "text.footnote"),
        ("audio", {"file_key": "f", "speech_to_text": "See this.", "caption": "Urgent."}, "caption"),
    ],
)
async def test_an_unknown_field_that_holds_content_is_named(chat, kind, content, name):
    request = await chat.post(kind, content, DONE)
    await chat.hears(request, f"• {name}: I do not know")
    await chat.reaches(request, "done")
    assert came_with(chat.prompts[0])["attached"] == [{"not_passed_on": name}]


async def test_a_file_sent_in_reply_to_ones_question_in_a_group_is_not_dropped(world):
    chat = world.chat(group=True)
    request = await chat.ask("Go.", ask(question("Which file?", "a")), DONE)
    card = await chat.hears(request, "Which file?")
    post = {"content": [[text("This one.")]], "files": [listed_file(chat.lark, "a.csv")]}
    await chat.receipt(await chat.post("post", post, quoting=card.id))
    await chat.hears(await chat.say("/stop"), "Stopped")


@pytest.mark.parametrize("edited", [False, True])
async def test_a_bot_that_comes_back_under_its_app_id_is_no_edit(world, edited):
    chat = world.chat(group=True)
    chat.lark.quirks.bots_mentioned_by_app_id = True
    chat.lark.other_bots |= {"ou_ci": "cli_ci", "ou_deploy": "cli_deploy"}
    post = {"content": [[text("Ask "), {"tag": "at", "user_id": "ou_ci", "user_name": "CI"}]]}
    chat.expect(report("More."), Say("Half."))
    request = await chat.post("post", post, group=True, mention_bot=True, notify=False)
    if edited:
        another = lambda item: item["mentions"][1].update(id="cli_deploy", name="Deploy")  # noqa: E731
        chat.lark.inject(Fault("get", message_id=request.id, rewrite=another, times=None))
    chat.expect(DONE)
    await chat.lark.redeliver(request.id)
    await (chat.held(request, "source_changed") if edited else chat.reaches(request, "done"))
