import pytest

from tests.journeys import codex_home
from tests.journeys.proxy import CodexProxy
from tests.journeys.world import World, until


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


@pytest.fixture(scope="session")
async def shared_real_world():
    async with World.create() as world:
        codex_home.make_real(world)
        await world.service.start()
        yield world
        await world.check_records()


@pytest.fixture
def real(shared_real_world):
    """A world whose Codex home is like a real user's."""
    with shared_real_world.borrowed() as world:
        yield world


@pytest.fixture(params=["direct", "code"])
def real_either(request, real):
    chat = real.chat(request.param)
    yield chat
    assert all(call.code_mode == (request.param == "code") for call in chat.model_calls)


@pytest.fixture
def world(shared_world):
    with shared_world.borrowed() as world:
        yield world


@pytest.fixture
def proxied(shared_proxied_world):
    """A world whose `proxy` stands between Carryon and Codex."""
    with shared_proxied_world.borrowed() as world:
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


@pytest.fixture(scope="module")
def modules_chat(shared_world):
    with shared_world.borrowed() as world:
        yield world.chat()


@pytest.fixture
async def regular(world, modules_chat):
    """A chat that earlier tests have used, for long tables. A new Codex thread would be half the cost of each row."""
    owed = "SELECT lane FROM notices WHERE due_at IS NOT NULL UNION SELECT lane FROM replies WHERE due_at IS NOT NULL"
    await until(lambda: (modules_chat.id,) not in world.rows(owed))
    modules_chat.project.scripts.clear()
    return modules_chat


@pytest.fixture(params=["direct", "code"])
def either(request, world):
    """A chat in each of Codex's two tool modes."""
    chat = world.chat(request.param)
    yield chat
    assert all(call.code_mode == (request.param == "code") for call in chat.model_calls)
