"""The long connection."""

import contextlib

import pytest

from bot.demo.model import Say, escalated
from tests.engine.clicks import check_a_slow_click
from tests.journeys.disk import locked
from tests.support.in_process import InProcessWorld
from tests.waiting import until


@contextlib.asynccontextmanager
async def long_connection(world_type, ping_seconds=2):
    async with world_type.create() as world:
        app = world.settings["lark"]
        del app["encrypt_key"], app["verification_token"]
        app["transport"], world.lark.connection.ping_seconds = "websocket", ping_seconds
        await world.service.start()
        await until(lambda: world.lark.connection.is_open)
        yield world


@pytest.fixture(scope="module")
async def connected():
    async with long_connection(InProcessWorld) as world:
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
    assert await chat.click(await chat.hears(request, "Run this command?"), "Allow") == "Sent to the agent."
    await chat.reaches(request, "done")


async def test_a_click_shows_its_result_at_once_and_for_good(connected):
    await check_a_slow_click(connected.chat())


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
    await until(lambda: connected.lark.connection.opened > opened)
    assert "ticket" not in connected.service.log.read_text()
