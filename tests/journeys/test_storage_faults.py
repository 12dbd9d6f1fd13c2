"""The database cannot be written for a while. The service stays up, and what it was doing is finished afterwards."""

import pytest

from bot.demo.model import Say, escalated, run
from storage.db.database import Database
from tests.journeys.disk import full, locked
from tests.journeys.world import processes_in, until


@pytest.mark.parametrize("fault", [locked, full])
async def test_nothing_is_lost(world, fault, monkeypatch):
    ending, asking, new = world.chat(), world.chat(), world.chat()
    ended, ends = await ending.begin("Go.", then=[run("echo x >> effects"), Say("Done.")])
    asked, asks = await asking.begin("Go.", then=[escalated("echo x >> effects"), Say("Done.")])
    monkeypatch.setattr(world.lark, "redelivery_delays", [0.5] * 120)
    with fault(world):
        ends.set()
        asks.set()
        await until(lambda: len(ending.model_calls) == 2)
        arrived = await new.ask("Go.", run("echo x >> effects"), Say("Done."))
        await until(lambda: sum(d.message_id == arrived.id for d in world.lark.deliveries) >= 3)
        assert 200 not in [d.status for d in world.lark.deliveries if d.message_id == arrived.id]
        assert await world.lark.check_url()

    await asking.click(await asking.hears(asked, "Run this command?"), "Allow")
    for chat, request in ((ending, ended), (asking, asked), (new, arrived)):
        await chat.reaches(request, "done")
        assert (chat.read("effects"), chat.prompts, chat.answers(request)) == ("x\n", ["Go."], ["Done."])


async def test_a_failed_commit_is_answered_with_503(world, chat):
    request = await chat.say("/help", notify=False)
    with locked(world):
        # Behind another write that waits for the lock, the answer comes too late for Lark, and counts as none.
        assert await until(lambda: world.lark.redeliver(request.id)) == 503
    assert await world.lark.redeliver(request.id) == 200
    await chat.hears(request, "/status")


async def test_a_database_that_is_locked_at_the_start_is_named(own_world):
    own_world.service.data_dir.mkdir()
    own_world.service.save()
    await Database.open(own_world.service.store.database_file).aclose()
    with locked(own_world):
        refused = await own_world.cli("serve")
    assert (refused.returncode, "Traceback" in refused.stderr) == (1, False)
    assert "database is locked" in refused.stderr
    await until(lambda: not processes_in(own_world.folder))
