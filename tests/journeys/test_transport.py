"""The long connection, and the messages that were sent while Carryon was not listening."""

import signal

import pytest

from bot.demo.lark import Fault
from bot.demo.model import Say, escalated, report, run
from tests.journeys.disk import locked
from tests.journeys.world import World, until


@pytest.fixture(scope="module")
async def connected():
    async with World.create() as world:
        app = world.settings["lark"]
        del app["encrypt_key"], app["verification_token"]
        app["transport"], world.lark.connection.ping_seconds = "websocket", 2
        await world.service.start()
        await until(lambda: world.lark.connection.is_open)
        yield world


async def test_a_long_message_comes_in_pieces_and_runs_once(connected):
    chat, text = connected.chat(), "长消息 " * 3000 + "Go."
    request = await chat.ask(text, Say("Done."))
    assert await chat.lark.redeliver(request.id) == 200
    await chat.reaches(request, "done")
    assert (chat.prompts, chat.answers(request)) == ([text], ["Done."])


@pytest.mark.parametrize("card_frames", [False, True])
async def test_a_click_gets_its_toast(connected, card_frames):
    chat = connected.chat()
    chat.lark.quirks.clicks_in_card_frames = card_frames
    request = await chat.ask("Go.", escalated("true"), Say("Done."))
    assert await chat.click(await chat.hears(request, "Run this command?"), "Allow") == "Passed on to the agent."
    await chat.reaches(request, "done")


async def test_an_event_is_acked_only_once_it_is_committed(connected):
    chat = connected.chat()
    request = await chat.say("/help", notify=False)
    with locked(connected):
        assert await chat.lark.redeliver(request.id) != 200
    assert (await chat.lark.push({"no": "envelope"}))[0] == 500
    assert await chat.lark.redeliver(request.id) == 200
    await chat.hears(request, "/status")


async def test_a_silent_socket_is_noticed_and_what_it_swallowed_is_fetched(connected):
    chat, opened = connected.chat(), connected.lark.connection.opened
    await chat.reaches(await chat.ask("One.", Say("Done.")), "done")
    connected.lark.connection.fall_silent()
    await chat.reaches(await chat.ask("Two.", Say("Done."), notify=False), "done")
    assert connected.lark.connection.opened > opened
    assert "ticket" not in connected.service.log.read_text()


async def test_after_downtime_missed_messages_run_in_order_and_an_old_one_is_offered(own_world):
    lark = own_world.lark
    direct, group, pending = own_world.chat(), own_world.chat(group=True), own_world.chat()
    await own_world.service.start()
    await group.reaches(await group.ask("Root.", Say("Done."), thread_id="omt_known"), "done")
    _, gate = await direct.begin("Long.", then=[Say("Done.")])
    recalled = await direct.say("Recalled meanwhile.")
    await direct.receipt(recalled)
    own_world.configure(delay_seconds=3600)
    halved = await pending.ask("Halve.", report("The rest."), Say("Half done."))
    await pending.hears(halved, "Half done.")
    await own_world.service.stop(signal.SIGKILL)

    own_world.rows("UPDATE work SET not_before = 0, due_at = 0")
    await pending.say("/stop", notify=False)
    lark.inject(Fault("list", code=2200, chat=pending.id, times=2))
    await lark.recall(recalled.id, notify=False)
    missed = [await direct.ask(text, Say("Done."), notify=False) for text in ("First.", "Second.")]
    await group.say("Chatter.", mention_bot=False, notify=False)
    await group.say("A new topic.", thread_id="omt_new", mention_bot=False, notify=False)
    in_topics = [
        await group.ask(topic, Say("Done."), thread_id=topic, notify=False) for topic in ("omt_known", "omt_new")
    ]
    own_world.configure_chat(offer_after_seconds=120)
    lark.advance(-200)
    old = await own_world.chat(project=direct.project).say("Never seen here before.", notify=False)
    late = await group.say("Sent long ago.", thread_id="omt_late", notify=False)
    lark.advance(200)
    lark.by_id = dict(sorted(lark.by_id.items(), key=lambda pair: pair[1].created))

    await own_world.service.start()
    await direct.reaches(recalled, "stopped")
    gate.set()
    await lark.redeliver(missed[0].id)
    for chat, request in (*((direct, it) for it in missed), *((group, it) for it in in_topics)):
        await chat.reaches(request, "done")
        assert chat.answers(request) == ["Done."]
    assert direct.prompts == ["Long.", "First.", "Second."]
    assert lark.replies_to(old.id) == []
    await pending.reaches(halved, "stopped")
    assert pending.prompts == ["Halve."]

    offer = await group.hears(late, "This reached me late")
    assert len(group.prompts) == 3
    assert "Only the person" in await group.click(offer, "Run it now", sender="ou_other")
    group.expect(run("echo x >> effects"), Say("Done."))
    assert await group.click(offer, "Run it now") == "On it."
    assert "no longer" in await group.click(offer, "Run it now", version=0)
    await group.reaches(late, "done")
    assert group.read("effects") == "x\n"
