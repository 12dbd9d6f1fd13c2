import pytest

from tests.support import in_process
from tests.support.clock import clock
from tests.support.in_process import InProcessWorld


@pytest.fixture(scope="package", autouse=True)
async def hosted(tmp_path_factory):
    """It ends with this package, since a service in another process would not share the clock."""
    with in_process.hosting(tmp_path_factory.mktemp("home")), clock.skipping():
        yield


@pytest.fixture(scope="package")
async def shared_world(hosted):
    async with InProcessWorld.create() as world:
        await world.service.start()
        yield world
        await world.check_records()


@pytest.fixture
def world(shared_world):
    with shared_world.borrowed() as world:
        yield world


@pytest.fixture
async def own_world():
    """It is not yet started, for tests that change what is read only at the start, or that restart the service."""
    async with InProcessWorld.create() as world:
        yield world


@pytest.fixture
def chat(world):
    return world.chat()
