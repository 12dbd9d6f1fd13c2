"""Several instances on one PostgreSQL database, with one config."""

import asyncio
import json
import signal

import pytest

from bot.demo.model import Say, Tool, escalated, report, run
from bot.demo.service import DidNotStart
from tests.journeys import launcher
from tests.journeys.steps import DONE
from tests.journeys.world import ADMIN, World, until
from tests.postgres import PASSWORD


@pytest.fixture
async def world(postgres):
    async with World.on_postgres(postgres) as world:
        yield world


async def test_each_host_runs_its_own_projects_and_one_that_is_away_is_waited_for(world):
    a, b = world.service, await world.instance("b")
    here, there = world.chat(), world.chat(host="b")
    world.settings["projects"]["remote"] = {"path": "/only/on/a/third/host", "host": "c"}
    world.deadlines(interrupt=2)
    await asyncio.gather(a.start(), b.start())  # together, on a database that has no tables yet
    twin = await world.instance("b", folder="twin")
    with pytest.raises(DidNotStart, match="another instance is serving as host b") as refusal:
        await twin.start()
    assert PASSWORD not in str(refusal.value)

    world.lark.webhook = b.webhook
    assert (await here.reaches(await here.ask("Here.", DONE), "done"))["host"] == "a"
    world.lark.webhook = a.webhook
    running, gate = await there.begin("There.", run("echo once >> effects"), then=[DONE])
    assert [len(list(host.codex_home.glob("sessions/**/*.jsonl"))) for host in (a, b)] == [1, 1]

    await b.stop(signal.SIGKILL)
    await there.hears(running, "machine, b, is offline")
    queued = await there.ask("Later.", DONE)
    await there.hears(queued, "machine, b, is offline")
    await there.hears(await there.say("/ps"), "so this was not done")
    await there.hears(await there.say("/status"), "is offline")
    await here.reaches(await here.ask("Still here.", DONE), "done")
    assert (await there.audit(queued))["state"] == "queued"
    gate.set()
    await b.start()
    await there.reaches(queued, "done")
    assert (there.read("effects"), there.answers(running).count("Done.")) == ("once\n", 1)

    before = [await host.runtime() for host in (a, b)]
    world.deadlines(interrupt=15)
    await there.hears(await there.say("/restart", sender=ADMIN), "all its old processes have ended")
    assert [runtime.alive for runtime in before] == [True, False]

    await here.begin("Never ends.")
    await a.stop(signal.SIGKILL)
    there.grant["users"].append(here.user)
    b.save()
    world.lark.webhook = b.webhook
    await here.hears(await here.say("/stop"), "machine, a, is offline")
    await here.hears(await here.say(f"/project {there.project.name}"), "New session")
    there.expect(DONE)
    await here.reaches(await here.say("Elsewhere."), "done")
    there.set(host="a")
    await there.hears(await there.say("Moved?"), "has moved to another machine")
    await a.start()
    await there.hears(await there.say("/new"), "New session")
    await there.reaches(await there.ask("Moved?", DONE), "done")
    await world.check_records()


async def test_a_click_and_an_answers_image_cross_from_one_host_to_another(world):
    """The first instance leads, and so updates the card and uploads the image. The second responds to the click."""
    a, b = world.service, await world.instance("b")
    chat = world.chat(host="b")
    await a.start()
    await b.start()
    world.lark.webhook, world.lark.quirks.click_response_seconds = b.webhook, 0.5
    (chat.path / "a.png").write_bytes(b"\x89PNG")
    request = await chat.ask("Go.", escalated("true"), Say("See ![](a.png)."))
    card = await chat.hears(request, "Run this command?")
    await chat.click(card, "Allow")
    assert "Allowed" in card.text
    (image,) = await until(lambda: [reply for reply in chat.replies(request) if reply.msg_type == "image"])
    assert world.lark.resources[image.content["image_key"]][1] == b"\x89PNG"
    await until(lambda: sum(call.api == "patch" for call in world.lark.calls) == 2)
    assert "Allowed" in card.text


async def test_a_database_restart_loses_nothing(world, postgres):
    chat = world.chat()
    await world.service.start()
    first, send = run("echo first >> effects"), Tool("send_file", {"path": "effects"})
    request, gate = await chat.begin("Go.", first, then=[send, report("The rest."), Say("Half done.")])
    chat.expect(run("echo second >> effects"), DONE)
    await world.service.close_db()
    await asyncio.to_thread(postgres.crash)
    try:
        gate.set()
        during = await chat.say("/help", notify=False)
        assert await world.lark.redeliver(during.id) == 503
        await until(lambda: len(chat.model_calls) == 2 and world.log("step_postponed", "agenda_postponed"))
    finally:
        await asyncio.to_thread(postgres.start)

    async def taken():
        return await world.lark.redeliver(during.id) == 200

    await until(taken)
    await chat.hears(during, "/status")
    await chat.reaches(request, "done")
    assert (chat.read("effects"), chat.answers(request)) == ("first\nsecond\n", ["Half done.", "Done."])
    assert [reply.msg_type for reply in chat.replies(request)].count("file") == 1
    assert PASSWORD not in world.service.log.read_text()
    await world.check_records()


async def test_db_copy_moves_a_store_with_its_chain_and_its_running_turn(own_world, postgres):
    world, chat = own_world, own_world.chat()
    await world.service.start()
    first = await chat.ask("Remember 苹果 and \0.", DONE)
    await chat.reaches(first, "done")
    running, gate = await chat.begin("Go.", then=[DONE])
    head = json.loads((await world.cli("audit", "verify", "--json")).stdout)["head"]
    story = await chat.audit(first)
    assert "Set database" in (await world.cli("db", "copy")).stderr

    world.settings["database"] = postgres.new_database()
    world.service.env["CARRYON_HOST"] = "a"
    chat.set(host="a")
    assert "Another `carryon serve`" in (await world.cli("db", "copy")).stderr
    await world.service.stop()
    await world.service.close_db()
    for command in (["serve"], ["backup", world.folder / "backup"]):
        assert "carryon db copy" in (await world.cli(*command)).stderr
    world.service.env["CARRYON_HOST"] = "misspelt"
    assert 'No project has host = "misspelt"' in (await world.cli("db", "copy")).stderr
    world.service.env["CARRYON_HOST"] = "a"
    assert (await world.cli("db", "copy")).stdout.startswith("Copied.")
    assert (await world.cli("audit", "verify", "--head", head)).returncode == 0
    assert await chat.audit(first) == story | {"host": "a"}

    await world.service.start()
    gate.set()
    await world.lark.redeliver(first.id)
    await chat.reaches(running, "done")
    await chat.reaches(await chat.ask("Next.", DONE), "done")
    assert (len(chat.prompts), len(chat.project.threads)) == (3, 1)

    (kept,) = world.service.data_dir.glob("carryon.db.copied-*[0-9]")
    await world.service.stop()
    kept.rename(world.service.data_dir / "carryon.db")
    assert "has records already" in (await world.cli("db", "copy")).stderr


async def test_an_instance_that_finds_its_database_restored_ends_before_it_acts(world, postgres):
    chat = world.chat()
    await world.service.start()
    _, gate = await chat.begin("Running.", then=[DONE])
    queued = await chat.ask("Next.", DONE)
    await chat.receipt(queued)
    assert (await world.cli("backup", backup := world.folder / "backup")).returncode == 0
    gate.set()
    await chat.reaches(queued, "done")
    said, live = len(world.lark.messages()), world.settings["database"]

    restorer = await world.instance("a", folder="restorer")
    restorer.env["CARRYON_DATABASE"] = restored = postgres.new_database()
    assert (await launcher.run(["restore", backup, "--config", restorer.config_file], restorer.env)).returncode == 0
    await world.service.close_db()
    await asyncio.to_thread(postgres.replace, live, restored)
    await world.service.process.wait()
    assert (world.service.process.returncode, "start the instance again" in world.service.log.read_text()) == (1, True)
    assert (len(chat.prompts), len(world.lark.messages())) == (2, said)
