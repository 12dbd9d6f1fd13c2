"""A turn whose start was never confirmed is adopted if Codex has it, and sent only if Codex does not.

The crash itself is staged: with Carryon killed, its rows are put as they would be had it died at that instant.
"""

import signal
import sqlite3

import pytest

from bot.demo.model import Say, run
from config.reader import read
from config.settings import Settings
from core import prompts, tools
from core.codex import sandbox
from core.codex.threads import Threads
from storage import inbox, orders, runtimes, sessions, turns
from storage.states import EntryKind
from storage.values import Ask, Launch, Origin, Prompt
from tests.journeys.world import until


async def test_a_turn_that_codex_has_is_adopted(own_world):
    await own_world.service.start()
    chat = own_world.chat()
    request, gate = await chat.begin("Go.", run("echo x >> effects"), then=[Say("Done.")])
    await own_world.service.stop(signal.SIGKILL)
    with sqlite3.connect(own_world.service.data_dir / "carryon.db") as db:
        db.execute("UPDATE turns SET native_id = NULL, status = 'starting'")

    await own_world.service.start()
    await until(lambda: own_world.log("turn_adopted"))
    gate.set()
    await chat.reaches(request, "done")
    assert (chat.read("effects"), chat.prompts, chat.answers(request)) == ("x\n", ["Go."], ["Done."])


@pytest.mark.parametrize("runtime_lost", [False, True])
async def test_a_first_turn_that_never_arrived_is_sent(own_world, runtime_lost):
    service = own_world.service
    chat = own_world.chat()
    await service.start()
    await service.stop(signal.SIGKILL)

    request = await chat.ask("Go.", run("echo x >> effects"), Say("Done."), notify=False)
    origin = Origin(1, request.id, chat.user, chat.id, "", False)
    await service.db.write(inbox.receive, EntryKind.MESSAGE, request.id, chat.id, {})
    await service.db.write(
        inbox.consume, 1, lambda tx: orders.admit(tx, origin, Ask("Go.", "Go."), [chat.project.name], [])
    )
    settings, runtime = read(service.config_file, Settings), await service.db.read(runtimes.current)
    confined = await sandbox.for_project(settings.projects[chat.project.name], settings, service.config_file)
    async with own_world.another_client() as codex:
        thread, rollout = await Threads(runtime.id, codex).create(confined, prompts.INSTRUCTIONS, tools.SPECS)
    await service.db.write(sessions.bind_thread, 1, thread, str(rollout), 0)
    launch = Launch(runtime.id, thread, None, 0, str(chat.path), True, None)
    await service.db.write(turns.begin, request.id, launch, Prompt("Go.", "Nothing is pending."))
    if runtime_lost:
        await (await service.runtime()).end()

    await service.start()
    await chat.reaches(request, "done")
    assert (chat.read("effects"), chat.prompts, chat.answers(request)) == ("x\n", ["Go."], ["Done."])
