"""The core journeys again, on PostgreSQL. One instance takes the events and sends the replies; another has the project."""

import pytest

from tests.journeys.conftest import borrowed
from tests.journeys.world import World

__all__ = []


@pytest.fixture(scope="module")
async def two_hosts(postgres):
    async with World.on_postgres(postgres) as world:
        receiver = await world.instance("receiver")
        await receiver.start()
        await world.leader_is_chosen()
        await world.service.start()
        world.lark.webhook = receiver.webhook
        yield world
        assert await receiver.runtime() is None
        await world.check_records()


@pytest.fixture
def world(two_hosts):
    with borrowed(two_hosts) as world:
        yield world
