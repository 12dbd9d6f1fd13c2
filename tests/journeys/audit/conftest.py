"""The audit's commands and its page are tested over one set of requests that the real service has handled."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from tests.journeys.audit.scenes import carried_on, eventful, garbled, interrupted
from tests.journeys.audit.store import Store


@pytest.fixture(scope="session")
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
def copy(store, tmp_path):
    return Store(tmp_path, store.file)
