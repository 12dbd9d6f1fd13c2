import contextlib
import copy
import time

import pytest

from bot.demo.lark import Quirks
from tests.journeys.proxy import CodexProxy
from tests.journeys.world import World


@pytest.fixture(scope="session")
async def shared_world():
    """Starting the service takes seconds, so journeys that leave it running share one."""
    async with World.create(forked=False) as world:
        world.service.env["FOR_COMMANDS"] = "passed on"
        world.service.env["NOT_FOR_COMMANDS"] = "kept back"
        world.service.env["CARRYON_LARK__APP_SECRET"] = world.settings["lark"].pop("app_secret")
        (world.home / "auth.json").write_text('{"note": "the-codex-login"}')
        await world.service.start()
        yield world
        await world.check_records()


@pytest.fixture(scope="session")
async def shared_proxied_world():
    async with World.create() as world, CodexProxy.in_front_of(world):
        yield world
        await world.check_records()


@contextlib.contextmanager
def borrowed(world):
    settings, scopes, crashes = copy.deepcopy(world.settings), set(world.lark.scopes), len(world.crashes)
    world.lark.quirks = Quirks(sends_per_second=None)
    yield world
    for fault in world.lark.faults:
        if fault.gate:
            fault.gate.set()
    world.lark.faults.clear()
    world.lark.scopes = scopes
    world.lark.advance(time.time() - world.lark.now())
    world.settings.clear()
    world.settings.update(settings)
    world.service.save()
    assert world.crashes[crashes:] == []


@pytest.fixture
def world(shared_world):
    with borrowed(shared_world) as world:
        yield world


@pytest.fixture
def proxied(shared_proxied_world):
    """A world whose `proxy` stands between Carryon and Codex."""
    with borrowed(shared_proxied_world) as world:
        world.proxy.sent.clear()
        yield world
        world.proxy.mend()


@pytest.fixture
async def own_world():
    """Not yet started, for journeys that start, stop or kill things."""
    async with World.create() as world:
        yield world


@pytest.fixture
def chat(world):
    return world.chat()


@pytest.fixture(params=["direct", "code"])
def either(request, world):
    """A chat in each of Codex's two tool modes."""
    chat = world.chat(request.param)
    yield chat
    assert {call.code_mode for call in chat.model_calls} == {request.param == "code"}
