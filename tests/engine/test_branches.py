"""Where a fork goes on in the chat."""

import json

from bot.demo.lark import Fault
from tests.journeys.steps import DONE


def remembered(chat):
    return json.dumps(chat.model_calls[-1].body["input"])


async def test_a_fork_within_a_topic_opens_another(world):
    chat = world.chat(group=True)
    await chat.reaches(await chat.ask("Remember apples.", DONE, thread_id="omt_first"), "done")
    fork = await chat.say("/fork", thread_id="omt_first")
    await chat.hears(fork, "into a new topic")
    await chat.reaches(fork, "done")
    (topic,) = {message.thread_id for message in world.lark.messages(chat.id)} - {"omt_first"}
    await chat.hears(await chat.say("/sessions", thread_id=topic), "Remember apples. (current)")
    await chat.reaches(await chat.ask("Which fruit?", DONE, thread_id=topic), "done")
    assert "apples" in remembered(chat)


async def test_where_lark_allows_no_topic_the_fork_is_reached_through_sessions(world, chat):
    await chat.reaches(await chat.ask("Remember apples.", DONE), "done")
    world.lark.inject(Fault("reply", code=230071, times=1))
    fork = await chat.say("/fork")
    command = (await chat.hears(fork, "could not open a topic")).text.partition("Send ")[2].partition(" here")[0]
    await chat.hears(await chat.say(command), "Back in the session")
    await chat.reaches(await chat.ask("Which fruit?", DONE), "done")
    assert (len(chat.project.threads), "apples" in remembered(chat)) == (2, True)
