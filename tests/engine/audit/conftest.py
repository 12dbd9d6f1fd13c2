"""The audit is tested on requests that a service has handled once.

`made` is for the commands and the page, which show it. `history` is for the checks and for retention.
`day` has work that waits for a person, and the cases that a reader could misread.
"""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from tests.engine.audit import working_day
from tests.engine.audit.history import Copy, played_in
from tests.engine.audit.scenes import carried_on, eventful, garbled, interrupted
from tests.journeys.audit.store import Store
from tests.support.in_process import InProcessWorld


@pytest.fixture(scope="package")
async def made(shared_world, tmp_path_factory):
    with shared_world.borrowed() as world:
        chats = {scene: world.chat() for scene in (eventful, interrupted, garbled, carried_on)}
        since, ids = datetime.now(UTC).isoformat(), {}
        for scene, chat in chats.items():
            ids |= await scene(chat)
        store = Store(tmp_path_factory.mktemp("audit"), world.service.data_dir / "carryon.db")
    return SimpleNamespace(store=store, since=since, chats=chats, **ids)


@pytest.fixture
def store(made):
    return made.store


@pytest.fixture
def store_copy(store, tmp_path):
    return Store(tmp_path, store.file)


@pytest.fixture(scope="package")
async def day(hosted, tmp_path_factory):
    async with InProcessWorld.create() as world:
        return await working_day.play(world, tmp_path_factory.mktemp("day"))


@pytest.fixture(scope="package")
async def history():
    async with played_in(InProcessWorld) as history:
        yield history


@pytest.fixture
def copy(history, tmp_path):
    return Copy(history, tmp_path)
