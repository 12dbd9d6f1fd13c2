"""Images and files without words join each other and their sender's next message."""

import asyncio
import time

import pytest

from bot.demo.lark import Fault
from bot.demo.model import Say, report
from core.requests import late_messages
from storage.retention import erasure
from tests.engine.clicks import all_is_read_back
from tests.engine.test_materials import widths_seen
from tests.journeys.audit.store import Store, signed_in
from tests.journeys.images import png
from tests.journeys.steps import BLOCKED, DONE
from tests.support.clock import clock
from tests.waiting import until

WAIT = 300


@pytest.fixture
def chat(world):
    world.configure_chat(join_seconds=WAIT)
    return world.chat()


async def image(chat, width, **how):
    chat.lark.advance(0.01)
    message = await chat.post("image", {"image_key": chat.lark.upload("img", png(width))}, **how)
    chat.lark.advance(0.01)
    return message


async def captionless(chat, width, **how):
    """Rich text with only an image. Unlike an image message, it can mention the bot and be edited."""
    rows = [[{"tag": "img", "image_key": chat.lark.upload("img", png(width))}]]
    return await chat.post("post", {"content": rows}, **how)


async def test_images_a_file_and_the_words_are_one_request_that_each_id_finds(world, chat, tmp_path):
    sent = [await image(chat, 1), await image(chat, 2)]
    sent.append(await chat.post("file", {"file_key": chat.lark.upload("file", b"log"), "file_name": "app.log"}))
    sent.append(words := await chat.ask("What is wrong here?", DONE, quoting=sent[0].id))
    story = await chat.reaches(words, "done")
    (prompt,) = chat.prompts
    assert "What is wrong here?" in prompt and "3-app.log" in prompt and "quoted_message" not in prompt
    assert (widths_seen(chat), chat.answers(words), story["messages"]) == ([1, 2], ["Done."], [it.id for it in sent])
    assert [bool(message.reactions) for message in sent[1:3]] == [False, False]
    for message in sent:
        shown = (await world.cli("audit", "show", message.id)).stdout
        assert "What is wrong here?" in shown and "joined from" in shown
    async with Store(tmp_path, world.service.data_dir / "carryon.db").site() as site, signed_in(site) as http:
        for message in sent:
            page = await (await http.get("/show", params={"id": message.id}, raise_for_status=True)).text()
            assert "What is wrong here?" in page and f"joined from {', '.join(story['messages'])}" in page
    await chat.reaches(await chat.ask("And this?", DONE), "done")
    assert len(chat.prompts) == 2


async def test_without_words_they_run_together_after_the_wait(chat):
    chat.expect(DONE)
    first, _ = await image(chat, 1), await image(chat, 2)
    await chat.settle()
    assert (await chat.audit(first))["state"] == "queued"
    await clock.advance(WAIT)
    await chat.reaches(first, "done")
    assert (len(chat.prompts), widths_seen(chat)) == (1, [1, 2])


async def test_messages_that_arrive_out_of_order_are_joined_in_the_order_sent(world, chat):
    world.configure_chat(burst_seconds=30)
    sent = [await image(chat, width, notify=False) for width in (1, 2, 3)]
    words = await chat.ask("Compare them.", DONE, notify=False)
    later = await image(chat, 4, notify=False)
    for message in (sent[2], sent[0], words, sent[1], words, later):
        await chat.lark.redeliver(message.id)
    await chat.settle()
    await clock.advance(30)
    await chat.reaches(words, "done")
    assert widths_seen(chat) == [1, 2, 3]
    assert (await chat.audit(later))["messages"] == [later.id]
    await chat.hears(await chat.say("/stop"), "Stopped")


async def test_another_persons_message_is_not_joined(world, chat):
    chat = world.chat(group=True)
    chat.grant_to(chat.user, "ou_other")
    chat.expect(DONE)
    shown = await captionless(chat, 1, group=True, mention_bot=True)
    other = await chat.ask("Something else.", DONE, sender="ou_other")
    words = await chat.say("Fix this.")
    assert (await chat.reaches(other, "done"))["messages"] == [other.id]
    assert (await chat.reaches(words, "done"))["messages"] == [shown.id, words.id]


async def test_a_command_is_not_joined_and_one_that_takes_a_turn_ends_the_wait(chat):
    chat.expect(DONE)
    shown = await image(chat, 1)
    await chat.hears(await chat.say("/status"), "“[image]”: queued")
    goal = await chat.ask("/goal Go.", DONE)
    assert (await chat.reaches(goal, "done"))["messages"] == [goal.id]
    assert (await chat.reaches(shown, "done"))["messages"] == [shown.id]


@pytest.mark.parametrize("word", ["/stop", "停"], ids=["command", "bare"])
async def test_a_stop_during_the_wait_ends_it_and_later_words_stand_alone(chat, word):
    _, second = await image(chat, 1), await image(chat, 2)
    await chat.hears(await chat.say(word), "[image] [image]")
    await chat.reaches(second, "stopped")
    await chat.reaches(await chat.ask("Go.", DONE), "done")
    assert (len(chat.prompts), widths_seen(chat)) == (1, [])


@pytest.mark.parametrize("recalled", [0, 1], ids=["first", "second"])
async def test_an_image_that_is_recalled_before_the_words_is_left_out(chat, recalled):
    sent = [await image(chat, 1), await image(chat, 2)]
    await chat.settle()
    await chat.lark.recall(sent[recalled].id)
    words = await chat.ask("Fix this.", report("The rest."), Say("Half."))
    chat.expect(DONE)
    await chat.reaches(words, "done")
    assert (widths_seen(chat), chat.answers(words)) == ([2 - recalled], ["Half.", "Done."])


async def test_a_recall_after_the_words_stops_the_whole_request_and_says_so(chat):
    running, gate = await chat.begin("One.", then=[DONE])
    _, second, words = await image(chat, 1), await image(chat, 2), await chat.say("Fix this.")
    await chat.receipt(words)
    await chat.lark.recall(second.id)
    await chat.hears(words, "was recalled")
    gate.set()
    await chat.reaches(running, "done")
    assert ((await chat.audit(words))["state"], len(chat.prompts)) == ("stopped", 1)


async def test_words_that_are_edited_in_the_queue_start_nothing(chat):
    _, gate = await chat.begin("One.", then=[DONE])
    await image(chat, 1)
    await chat.receipt(words := await chat.say("Delete this."))
    chat.lark.edit(words.id, "Keep this.")
    gate.set()
    await chat.hears(words, "was edited")
    assert len(chat.prompts) == 1


@pytest.mark.parametrize("change", ["edited words", "recalled image", "image recalled unannounced"])
async def test_the_check_before_a_continuation_covers_each_message(world, chat, change):
    world.configure(delay_seconds=3600)
    _, second = await image(chat, 1), await image(chat, 2)
    words = await chat.ask("Fix this.", report("The rest."), Say("Half."))
    card = await chat.hears(words, "Not finished yet")
    if change == "edited words":
        chat.lark.edit(words.id, "Leave this.")
    else:
        await chat.lark.recall(second.id, notify=change == "recalled image")
    if change != "recalled image":
        await chat.click(card, "Continue now")
    await chat.held(words, "source_changed" if change == "edited words" else "source_recalled")
    assert len(chat.prompts) == 1


@pytest.mark.parametrize("during", ["download", "get"])
async def test_words_that_come_while_the_image_is_about_to_start_are_not_lost(chat, during):
    slow = chat.lark.inject(Fault(during, gate=asyncio.Event()))
    shown = await image(chat, 1)
    await until(lambda: shown.reactions)
    words = await chat.ask("Fix this.", DONE, notify=False)
    await clock.advance(WAIT)
    await until(lambda: slow.hits)
    await chat.lark.redeliver(words.id)
    await chat.story(words, lambda story: len(story["messages"]) == 2)
    slow.gate.set()
    await chat.reaches(words, "done")
    assert (["Fix this." in prompt for prompt in chat.prompts], widths_seen(chat)) == ([True], [1])


async def test_words_long_after_an_image_that_is_still_queued_stand_alone(chat):
    _, gate = await chat.begin("One.", then=[DONE])
    shown = await image(chat, 1)
    await chat.receipt(shown)
    await clock.advance(WAIT + 1)
    words = await chat.say("Another thing.")
    gate.set()
    assert (await chat.reaches(words, "done"))["messages"] == [words.id]


async def test_more_images_than_one_request_can_take_begin_another(chat):
    sent = [await image(chat, 1) for _ in range(31)]
    words = await chat.say("Sort them.")
    assert (await chat.reaches(words, "done"))["messages"] == [sent[-1].id, words.id]
    assert len((await chat.reaches(sent[0], "done"))["attachments"]) == 30


async def test_in_a_group_the_joined_messages_do_not_come_again_as_earlier_ones(world, chat):
    chat = world.chat(group=True)
    chat.expect(DONE)
    await captionless(chat, 1, group=True, mention_bot=True)
    await image(chat, 2, group=True)
    await chat.reaches(await chat.say("Compare them."), "done")
    assert sorted(widths_seen(chat)) == [1, 2]
    await chat.reaches(await chat.ask("Thanks.", DONE), "done")
    assert "Compare them." not in str(chat.earlier)


async def test_retention_keeps_each_message_of_an_open_request_and_then_erases_it(own_world):
    world = own_world
    world.settings["chat"]["join_seconds"] = WAIT
    chat = world.chat()
    await world.service.start()

    async def sweep():
        after = 0
        while after is not None:
            after = (await world.service.db.write(erasure.erase, time.time() + 1, after)).last
        return len(world.rows("SELECT 1 FROM contents WHERE body LIKE '%ERASE-ME%'"))

    await image(chat, 1)
    words = await chat.ask("ERASE-ME", *BLOCKED)
    await chat.reaches(words, "held")
    await sweep()
    assert await world.service.db.read(late_messages.message, words.id)
    await chat.hears(await chat.say("/stop"), "Stopped")
    await all_is_read_back(chat)
    assert await sweep() == 0
    assert (await chat.audit(words))["erased"]
