"""A backup made while the service runs, and a restore after which nothing runs twice."""

import asyncio
import shutil
import signal
import sqlite3
import stat

import pytest

from bot.demo.lark import Fault
from bot.demo.model import Say, report, run
from tests.journeys.steps import DONE
from tests.journeys.world import AGENTS, World, until


def effect(name):
    return run(f"echo {name} >> effects")


@pytest.mark.parametrize("how", ["command", "by hand", "postgres"])
async def test_after_a_restore_all_that_may_have_run_waits_for_a_person(how, request):
    server = how == "postgres" and request.getfixturevalue("postgres")
    async with World.on_postgres(server) if server else World.create() as world:
        chat, pending, unsent = world.chat(agent="claude" if how == "command" else "codex"), world.chat(), world.chat()
        world.configure(delay_seconds=3000)
        await world.service.start()
        left = await pending.ask("Half.", report("The rest."), Say("Half done."))
        card = await pending.hears(left, "Not finished yet")
        slow = world.lark.inject(Fault("reply", gate=(sending := asyncio.Event()), times=1))
        owed = await unsent.ask("Answer.", Say("Only once."))
        await until(lambda: slow.hits)
        running, gate = await chat.begin("Running.", then=[effect("running"), DONE])
        queued = await chat.ask("Second.", effect("queued"), DONE)
        await chat.hears(await chat.say("/queue"), "Second.")

        file = world.folder / "backup"
        assert (await world.cli("backup", file)).stdout.startswith("Backed up")
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        gate.set()
        sending.set()
        pending.expect(effect("continued"), DONE)
        await pending.click(card, "Continue now")
        unknown = await chat.ask("Unknown.", effect("unknown"), DONE)
        for who, asked in ((pending, left), (unsent, owed), (chat, unknown)):
            await who.reaches(asked, "done")
        await world.service.stop(signal.SIGKILL)
        if how == "command":  # runtimes that the backup does not know
            for agent in AGENTS:
                await world.kill_runtime(agent)
            await world.service.start()
            await world.service.stop(signal.SIGKILL)
        old, calls = [await world.service.runtime(it.agent) for it in (chat, pending)], len(world.model.calls)
        await world.service.close_db()

        if how == "by hand":
            for stale in world.service.data_dir.glob("carryon.db*"):
                stale.unlink()
            shutil.copy(file, world.service.data_dir / "carryon.db")
        else:
            assert (await world.cli("restore", file)).returncode == 1
            if server:
                world.settings["database"] = server.new_database()
                world.service.save()
            assert (await world.cli("restore", file, "--force")).stdout.startswith("Restored.")
        world.configure(delay_seconds=0)
        await world.service.start()
        await world.lark.redeliver(unknown.id)
        offer = await chat.hears(unknown, "may have run already")
        for asked in (running, queued):
            await chat.hears(asked, "restored from a backup")
            await chat.reaches(asked, "paused")
        await pending.held(left, "owner_lost")
        await unsent.reaches(owed, "done")
        assert (len(world.model.calls), any(it.alive for it in old), unsent.answers(owed)) == (
            calls,
            False,
            ["Only once."],
        )
        assert (chat.read("effects"), pending.read("effects")) == ("running\nqueued\nunknown\n", "continued\n")

        chat.expect(effect("again"), DONE)
        await chat.click(offer, "Run it now")
        await chat.reaches(unknown, "done")
        chat.expect(DONE)
        await chat.say("/resume 1")
        await chat.reaches(running, "done")
        assert chat.read("effects").endswith("unknown\nagain\n")
        await world.check_records()


async def test_what_is_no_whole_backup_is_refused_and_changes_nothing(world, own_world, chat):
    await chat.reaches(await chat.ask("Go.", DONE), "done")
    file = own_world.folder / "backup"
    assert (await world.cli("backup", file)).returncode == 0
    assert "exists already" in (await world.cli("backup", file)).stderr
    assert "No such file" in (await world.cli("backup", file.parent / "nowhere" / "backup")).stderr
    assert "Another `carryon serve`" in (await world.cli("restore", file, "--force")).stderr

    def changed(statement):
        shutil.copy(file, copy := file.with_suffix(".changed"))
        with sqlite3.connect(copy) as connection:
            connection.execute(statement)
        connection.close()
        return copy.read_bytes()

    own_world.service.save()
    for data, words in {
        file.read_bytes()[:50_000]: "malformed",
        b"Some notes.\n" * 100: "not a database",
        changed("DELETE FROM restores"): "was not made by",
        changed("UPDATE contents SET body = '1' WHERE id = 1"): "is not intact",
    }.items():
        file.write_bytes(data)
        assert words in (await own_world.cli("restore", file)).stderr
        assert [path.name for path in own_world.service.data_dir.iterdir()] == ["serve.lock"]
