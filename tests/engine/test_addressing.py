"""In a group, some messages are meant for the bot although they do not mention it."""

import pytest

from bot.demo.lark import Quirks
from bot.demo.model import Say, escalated
from tests.engine.test_materials import came_with
from tests.journeys.steps import DONE
from tests.support.clock import clock


@pytest.fixture
def chat(world):
    return world.chat(group=True)


async def ignored(chat, *messages):
    """Say whether none of them was stored or answered."""
    await chat.settle()
    stored = [chat.world.rows("SELECT 1 FROM inbox WHERE key = ?", message.id) for message in messages]
    return not any(stored) and not any(chat.replies(message) or message.reactions for message in messages)


async def to_a_colleague(chat, **how):
    rows = [[{"tag": "at", "user_id": "ou_colleague"}, {"tag": "text", "text": " look at this"}]]
    return await chat.post("post", {"content": rows}, **how)


async def test_a_reply_to_the_bots_message_needs_no_mention(chat):
    await chat.reaches(request := await chat.ask("Count.", Say("There are three.")), "done")
    (answer,) = chat.replies(request)
    await chat.done("Name them.", quoting=answer.id, mention_bot=False)
    assert came_with(chat.prompts[1])["quoted_message"] == {"from": "you", "text": "There are three."}
    await chat.hears(await chat.talk("/status", chat.user, quoting=answer.id), chat.project.name)

    another_bot = await chat.talk("Beep.", "ou_other_bot", sender_type="bot")
    others = [await chat.talk("Nice.", chat.user, quoting=it.id) for it in (request, another_bot)]
    others += [await to_a_colleague(chat, quoting=answer.id)]
    others += [await chat.post("sticker", {"file_key": "f"}, quoting=answer.id)]
    assert await ignored(chat, *others)


async def test_a_stranger_who_replies_to_the_bot_is_refused_once(chat):
    (answer,) = chat.replies(await chat.done())
    refusal = await chat.hears(await chat.talk("Do more.", quoting=answer.id), "access")
    again = await chat.talk("Why not?", quoting=refusal.id)
    await chat.settle()
    assert (chat.replies(again), len(chat.prompts)) == ([], 1)


@pytest.mark.parametrize("parent_is_root", [True, False])
async def test_talk_in_a_topic_is_no_reply_to_the_bot_whatever_lark_names_as_its_parent(chat, parent_is_root):
    chat.lark.quirks = Quirks(thread_parent_is_root=parent_is_root, sends_per_second=None)
    (answer,) = chat.replies(await chat.done())
    answer.thread_id = topic = f"omt_{chat.id}"
    await chat.done(thread_id=topic)
    assert await ignored(chat, await chat.talk("Lunch?", chat.user, thread_id=topic))


async def test_a_followed_topic_hears_those_who_may_use_its_session_and_is_silent_to_others(world, chat):
    world.configure_chat(follow_topics=True)
    elsewhere = world.chat(group=True)
    elsewhere.grant["chats"] = [chat.id]
    world.service.save()
    topic = f"omt_{chat.id}"
    others = [await chat.talk("Before any session.", chat.user, thread_id=topic)]
    await chat.done("One.", thread_id=topic)
    others += [await chat.talk(f"Chatter {number}.", thread_id=topic) for number in range(15)]
    others += [await chat.talk("/stop", elsewhere.user, thread_id=topic), await to_a_colleague(chat, thread_id=topic)]
    others += [await chat.talk("No topic.", chat.user), await chat.talk("Another.", chat.user, thread_id=f"{topic}_2")]
    await chat.done("Two.", thread_id=topic, mention_bot=False)
    await chat.hears(await chat.talk("/new", chat.user, thread_id=topic), "New session")
    await chat.done("Three.", thread_id=topic, mention_bot=False)
    assert await ignored(chat, *others)
    assert (len(chat.prompts), chat.earlier[1][0]["text"]) == (3, "Chatter 0.")
    await chat.hears(await chat.say("The chatter has not used up my messages.", sender="ou_bystander"), "access")

    world.configure_chat(follow_topics=False)
    assert await ignored(chat, await chat.talk("Four.", chat.user, thread_id=topic))


async def test_a_followed_topic_hears_the_members_of_a_group_that_has_a_grant_for_them(world, chat):
    chat.grant["members"] = True
    world.configure_chat(follow_topics=True)
    await chat.done(thread_id=(topic := f"omt_{chat.id}"))
    request = await chat.done("Me too.", thread_id=topic, sender="ou_member", mention_bot=False)
    assert (await chat.audit(request))["owner"] == "ou_member"


@pytest.mark.parametrize("place", ["followed topic", "topic, below the card", "reply to an earlier answer"])
async def test_a_yes_that_may_be_meant_for_a_colleague_allows_nothing(world, chat, place):
    world.configure_chat(follow_topics=place == "followed topic")
    chat.lark.quirks = Quirks(thread_parent_is_root=place == "followed topic", sends_per_second=None)
    where = {"thread_id": f"omt_{chat.id}"} if "topic" in place else {}
    (answer,) = chat.replies(await chat.done(**where))
    request = await chat.ask("Go on.", escalated("touch ran"), DONE, **where)
    card = await chat.hears(request, "Run this command?")
    parent = card if where else answer
    for word in ("好的", "session"):
        reply = await chat.hears(await chat.talk(word, chat.user, quoting=parent.id, **where), ".")
        assert "Nothing was allowed" in reply.text
    assert not (chat.path / "ran").exists()
    await chat.say("好的", **where)
    await chat.reaches(request, "done")
    assert ((chat.path / "ran").exists(), len(chat.prompts)) == (True, 2)


async def test_catching_up_applies_the_same_rules_and_runs_nothing_that_was_passed_over(own_world):
    chat, lark = own_world.chat(group=True), own_world.lark
    lark.quirks = Quirks(sends_per_second=None)
    await own_world.service.start()

    async def talk(text, sender=chat.user, **how):
        await clock.advance(1)
        return await chat.talk(text, sender, **how)

    (answer,) = chat.replies(await chat.done("Main."))
    await chat.done("Old topic.", thread_id="omt_old")
    passed_over = [await talk("While topics were not followed.", thread_id="omt_old")]
    await clock.advance(1)
    own_world.configure_chat(follow_topics=True)
    await clock.advance(10)
    await chat.settle()
    passed_over += [await talk("Without a grant.", "ou_newcomer", thread_id="omt_old")]
    await own_world.service.stop()

    chat.grant_to(chat.user, "ou_newcomer")
    passed_over += [await talk("A stranger's.", "ou_bystander", thread_id="omt_old", notify=False)]
    passed_over += [await talk("Before the session.", thread_id="omt_new", notify=False)]
    await clock.advance(1)
    missed = [await chat.say("New topic.", thread_id="omt_new", notify=False)]
    missed += [await talk(f"In {topic}.", thread_id=topic, notify=False) for topic in ("omt_new", "omt_old")]
    missed += [await talk("A reply.", quoting=answer.id, notify=False)]
    passed_over += [await talk("Lunch?", notify=False)]
    for _ in missed:
        chat.expect(DONE)
    await own_world.service.start()
    for request in missed:
        await chat.reaches(request, "done")

    await own_world.restart()
    await chat.done("Last.")
    assert await ignored(chat, *passed_over)
    assert len(chat.prompts) == 7
