"""An admin lists the holds of all chats, and takes one over."""

import asyncio
import re
from types import SimpleNamespace

import pytest

from bot.demo.lark.message import card_buttons
from bot.demo.model import Fail, Say, Wait, ask, escalated, question
from core.commands import take_over
from tests.journeys.admins import direct
from tests.journeys.steps import BLOCKED, DONE, REPORT, WHICH
from tests.journeys.world import ADMIN
from tests.support.clock import clock
from tests.waiting import until


@pytest.fixture
async def world(own_world):
    await own_world.service.start()
    yield own_world
    await own_world.check_records()


async def held_in(world, group=False, granted=True):
    """Return a colleague's chat with held work, the admin's direct chat, and the card that lists it there."""
    chat = world.chat(group=group)
    request, admin = await chat.ask("Deploy it.", *BLOCKED), direct(world)
    hold = await chat.hears(request, "The agent needs:")
    if granted:
        chat.grant_to(chat.user, ADMIN)
    card = await admin.hears(await admin.say("/holds"), "Deploy it.")
    *_, button = card_buttons(card.content)
    child = SimpleNamespace(id=f"{request.id}+1")
    return SimpleNamespace(chat=chat, admin=admin, request=request, hold=hold, card=card, button=button, child=child)


async def test_work_from_a_group_goes_on_there_as_the_admins_request(world):
    it = await held_in(world, group=True)
    it.chat.grant_to(ADMIN)  # The colleague has left.
    it.chat.expect(Say("Deployed."))
    assert await it.admin.click(it.card, it.button) == "On it."
    assert (await it.chat.reaches(it.child, "done"))["owner"] == ADMIN
    await it.chat.hears(it.request, "Deployed.")
    await it.admin.hears(it.card, "It goes on in its group")
    told = await it.chat.hears(it.request, f"{ADMIN} has taken over")
    assert [mention.id for mention in told.mentions] == [it.chat.user] and not card_buttons(it.hold.content)
    assert [(each["kind"], each["by"]) for each in (await it.chat.audit(it.request))["interventions"]] == [
        ("taken_over", ADMIN)
    ]
    await it.admin.hears(await it.admin.say("/holds"), "No chat has an unfinished task")


async def test_work_from_a_direct_chat_is_followed_in_the_admins(world):
    it = await held_in(world)
    it.chat.expect(escalated("true"), escalated("true"), WHICH, *REPORT)
    it.chat.expect(Say("Deployed."))
    order = await it.admin.say(f"/takeover {it.button.split()[-1]}")
    first = await it.admin.hears(order, "Run this command?")
    assert "Sent to the agent" in await it.admin.click(first, "Allow")
    await it.admin.hears(order, "Run this command?")
    await it.admin.say("yes")
    await it.admin.hears(order, "Which database?")
    await it.admin.say("SQLite")
    story = await it.chat.reaches(order, "done")
    assert [reply["verdict"] for reply in story["replies"]] == ["exact", "exact"]
    await it.admin.hears(order, "Deployed.")
    await it.chat.hears(it.request, "they get its answer")
    assert not any("Deployed." in message.text for message in world.lark.messages(it.chat.id))


@pytest.mark.parametrize("word", ["/stop", "stop"])
async def test_the_admin_continues_and_stops_it_from_their_own_chat(world, word):
    it, pause = await held_in(world), Wait()
    it.chat.expect(*BLOCKED)
    it.chat.expect(pause, DONE)
    await it.admin.click(it.card, it.button)
    await it.admin.click(await it.admin.hears(it.card, "The agent needs:"), "Continue")
    await until(pause.reached.is_set)
    await it.admin.hears(await it.admin.say(word), "Stopped:")
    await it.chat.reaches(SimpleNamespace(id=f"{it.child.id}+1"), "stopped")


async def test_a_word_that_its_question_offers_does_not_stop_it(world):
    it = await held_in(world)
    it.chat.expect(ask(question("Go on?", "Retry", "Cancel")), DONE)
    await it.admin.click(it.card, it.button)
    await it.admin.hears(it.card, "Go on?")
    assert "Sent to the agent" in (await it.admin.hears(await it.admin.say("cancel"), " ")).text
    await it.chat.reaches(it.child, "done")


async def test_a_former_admin_can_still_stop_it(world):
    it, pause = await held_in(world), Wait()
    it.chat.expect(pause, DONE)
    await it.admin.click(it.card, it.button)
    await until(pause.reached.is_set)
    world.settings["admins"] = []
    it.chat.grant_to(it.chat.user)
    reply = await it.admin.hears(await it.admin.say("/stop"), " ")
    assert reply.text.startswith("Stopping") and "the agent" not in reply.text.lower()
    await it.chat.reaches(it.child, "stopped")


async def test_a_paused_one_is_resumed_from_the_admins_chat(world):
    it = await held_in(world)
    world.deadlines(question=60)
    it.chat.expect(WHICH, DONE)
    it.chat.expect(Say("Deployed."))
    await it.admin.click(it.card, it.button)
    await it.admin.hears(it.card, "Which database?")
    await clock.advance(61)
    await it.chat.reaches(it.child, "paused")
    await it.admin.say("/resume")
    await it.admin.hears(it.card, "Deployed.")


async def test_of_the_owner_and_the_admin_only_one_gets_the_work(world):
    it = await held_in(world)
    it.chat.expect(DONE)
    toasts = await asyncio.gather(it.admin.click(it.card, it.button), it.chat.click(it.hold, "Continue"))
    assert sorted(toast == "On it." for toast in toasts) == [False, True]
    assert "out of date" in await it.admin.click(it.card, it.button)
    await it.admin.hears(await it.admin.say(f"/takeover {it.button.split()[-1]}"), "out of date")
    await it.chat.reaches(it.child, "done")
    assert len(it.chat.prompts) == 2


async def test_nothing_is_taken_over_while_a_lost_agents_processes_may_still_run(world):
    it = await held_in(world)
    world.rows("UPDATE runtimes SET diagnostic = ?", '{"code": "capture_unavailable"}')
    assert "Not yet" in await it.admin.click(it.card, it.button)
    await it.admin.hears(await it.admin.say(f"/takeover {it.button.split()[-1]}"), "Not yet")
    assert card_buttons(it.hold.content) and it.chat.prompts == ["Deploy it."]


async def test_work_whose_message_was_edited_does_not_start(world):
    it = await held_in(world)
    world.lark.edit(it.request.id, "Do not deploy it.")
    await it.admin.click(it.card, it.button)
    await it.admin.hears(it.card, "nothing was started")
    assert it.chat.prompts == ["Deploy it."]


async def test_if_it_fails_the_work_is_its_owners_again(world):
    it = await held_in(world)
    it.chat.expect(Fail(400, {"message": "No."}))
    await it.admin.click(it.card, it.button)
    await it.chat.reaches(it.child, "failed")
    it.chat.expect(Say("Deployed."))
    await it.chat.say("/continue")
    await it.chat.hears(it.request, "Deployed.")


async def test_it_takes_a_present_admin_who_may_use_the_project_there(world):
    it = await held_in(world, group=True, granted=False)
    assert "Only an admin" in await it.chat.click(it.card, it.button)
    await it.chat.hears(await it.chat.say("/holds"), "it affects other people")
    for text in ("/holds", f"/takeover {it.button.split()[-1]}"):
        await it.chat.hears(await it.chat.say(text, sender=ADMIN), "direct chat with me")
    assert "need access" in await it.admin.click(it.card, it.button)
    remedy = await it.admin.hears(it.card, "Send this first")
    await it.admin.hears(await it.admin.say(remedy.text.splitlines()[-1]), "may now use")
    it.chat.expect(DONE)
    await it.admin.click(it.card, it.button)
    await it.chat.reaches(it.child, "done")


async def test_the_list_has_pages(world, monkeypatch):
    monkeypatch.setattr(take_over, "PAGE", 1)
    first = await held_in(world)
    second = await held_in(world, group=True)
    assert "Unfinished tasks: 2" in second.card.text and first.chat.user in second.card.text
    page = await first.admin.hears(await first.admin.say(re.search(r"/holds \d", second.card.text)[0]), second.chat.id)
    assert "For more" not in page.text and len(card_buttons(page.content)) == 1
