"""What Lark sends reaches the model's input, or is named there and in the chat."""

from bot.demo.model import run
from tests.journeys.sent import BY_A_BOT, CARDS, WORDS, came_with, listed_file, text, words_of_card
from tests.journeys.steps import DONE


async def seen(chat, request):
    await chat.reaches(request, "done")
    return chat.prompts[-1]


async def test_posts_files_voice_and_unknown_parts_reach_the_model(chat):
    rows = [[text("Sum it."), {"tag": "hologram"}]]
    post = {"content": rows, "files": [listed_file(chat.lark, "prices.csv", b"7,35")], "docs": [{"token": "d1"}]}
    request = await chat.post("post", post, DONE)
    attached = came_with(await seen(chat, request))["attached"]
    (file,) = (it["file"] for it in attached if "file" in it)
    assert {it.get("not_passed_on") for it in attached} == {None, "hologram", "docs"}
    for name in ("hologram", "docs"):
        await chat.hears(request, f"• {name}: I ")
    await chat.reaches(await chat.ask("Read it.", run(f"cat {file}"), DONE), "done")
    assert "7,35" in chat.model_calls[-1].outputs[-1]

    voice = {"file_key": chat.lark.upload("file", b"OggS"), "duration": 900}
    for kind, content, words in (
        ("post", {"content": [text("A flat "), text("row.")]}, "A flat row."),
        ("post", {"title": None, "content": [[text("Nulls.", href=None), text(None)]], "files": None}, "Nulls."),
        ("audio", voice | {"speech_to_text": "Run the tests."}, "Run the tests."),
    ):
        assert await seen(chat, await chat.post(kind, content, DONE)) == words

    request = await chat.post("audio", voice, DONE)
    assert came_with(await seen(chat, request))["attached"][0]["not_passed_on"] == "voice"
    await chat.hears(request, "the agent cannot hear it")


async def test_cards_of_both_versions_reach_the_model_wherever_they_turn_up(world):
    direct = world.chat()
    group = world.chat(group=True)
    world.lark.quirks.bundles_refuse_card_json = False
    for version, card in CARDS.items():
        sent = await direct.post("interactive", card, DONE)
        assert words_of_card(came_with(await seen(direct, sent))) == WORDS

        alert = await group.post("interactive", card, group=True, **BY_A_BOT)
        bundle = await direct.post("merge_forward", {}, DONE, forwarding=[alert])
        assert words_of_card(came_with(await seen(direct, bundle))["attached"][0]["forwarded"][0]) == WORDS

        quoting = await group.ask("Fix it.", DONE, quoting=alert.id)
        assert words_of_card(came_with(await seen(group, quoting))["quoted_message"]) == WORDS

        topic = f"omt_{group.id}_{version}"
        await group.post("interactive", card, group=True, thread_id=topic, **BY_A_BOT)
        below = await group.ask("Fix it.", DONE, thread_id=topic)
        assert words_of_card(came_with(await seen(group, below))["quoted_message"]) == WORDS
