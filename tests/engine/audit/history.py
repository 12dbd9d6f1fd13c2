"""One service, with a history of every kind that was played once. Tests that change records do so in a copy."""

import asyncio
import contextlib
import json
import shutil
import sqlite3
from types import SimpleNamespace

import tomli_w
from typer.testing import CliRunner

from bot.cli import app
from bot.demo.lark import Fault, Quirks
from bot.demo.model import Fail, Say, Tool, escalated, report, run
from storage.db.database import Database
from tests.journeys.world import CRASHES, until

OWED = """SELECT id FROM replies WHERE due_at IS NOT NULL UNION ALL SELECT id FROM notices WHERE due_at IS NOT NULL
    UNION ALL SELECT id FROM inbox WHERE consumed_at IS NULL"""


async def continued(chat):
    (chat.path / "notes.txt").write_text("MARK-file")
    steps = run("echo MARK-command"), Tool("send_file", {"path": "notes.txt"}), report("MARK-report"), Say("MARK-half")
    chat.expect(*steps)
    chat.expect(Say("MARK-answer"))
    await chat.reaches(request := await chat.say("MARK-message \0 \u2028 é 🙂"), "done")
    return request


async def approved(chat):
    request = await chat.ask("MARK-approve", escalated("echo MARK-escalated"), Say("MARK-allowed"))
    card = await chat.hears(request, "Run this command?")
    await chat.hears(await chat.say("/steer MARK-steer"), "to the agent.")
    await chat.click(card, "Allow")
    await chat.reaches(request, "done")
    return request


async def held(chat):
    request = await chat.ask("KEEP-held", run("echo KEEP-command"), report("KEEP-rest", False), Say("KEEP-half"))
    await chat.held(request, "effects_unsettled")
    await chat.reaches(await chat.ask("KEEP-later", run("echo KEEP-later-command"), Say("KEEP-later-answer")), "done")
    return request


async def failed(chat):
    await chat.reaches(request := await chat.ask("MARK-fail", Fail(400, {"message": "MARK-model-error"})), "failed")
    await chat.hears(request, "MARK-model-error")
    await chat.hears(await chat.say("/steer MARK-no-request"), "")
    return request


async def unverified(chat):
    chat.lark.inject(Fault("reply", code=230001, chat=chat.id, times=None))
    await chat.reaches(request := await chat.ask("MARK-refused", Say("MARK-unsent")), "unverified")
    return request


@contextlib.asynccontextmanager
async def played_in(world_type):
    async with world_type.create() as world:
        world.settings["metrics"] = {"listen": "127.0.0.1:0"}
        world.lark.quirks = Quirks(sends_per_second=None)
        await world.service.start()
        plays = {play: world.chat() for play in (continued, approved, held, failed, unverified)}
        played = await asyncio.gather(*(play(chat) for play, chat in plays.items()))
        await until(lambda: not world.rows(OWED))
        world.rows("VACUUM INTO ?", str(snapshot := world.folder / "snapshot.db"))
        yield SimpleNamespace(
            world=world,
            snapshot=snapshot,
            chats={play.__name__: chat for play, chat in plays.items()},
            **{play.__name__: request for play, request in zip(plays, played, strict=True)},
        )
        assert world.log(*CRASHES, "retention_failed") == []


class Copy:
    """The history's records, with no service on them."""

    def __init__(self, history, folder):
        self.path, self.config = folder / "carryon.db", folder / "carryon.toml"
        shutil.copy(history.snapshot, self.path)
        self.config.write_text(tomli_w.dumps({"data_dir": str(folder), "lark": history.world.settings["lark"]}))

    def rows(self, query, *values):
        with contextlib.closing(sqlite3.connect(self.path)) as db, db:
            return db.execute(query, values).fetchall()

    def tamper(self, script):
        """As the file's owner can, who need not keep to its triggers."""
        for (name,) in self.rows("SELECT name FROM sqlite_master WHERE type = 'trigger'"):
            self.rows(f"DROP TRIGGER {name}")
        with contextlib.closing(sqlite3.connect(self.path)) as db:
            db.executescript(script)
            assert db.total_changes

    def open(self):
        return contextlib.aclosing(Database.open(self.path))

    async def run(self, *words):
        words = ["audit", *words, "--config", str(self.config)]
        return await asyncio.to_thread(CliRunner().invoke, app, words, catch_exceptions=False)

    async def json(self, *words):
        ran = await self.run(*words, "--json")
        result = json.loads(ran.stdout)
        assert ran.exit_code == (0 if result["ok"] else 1)
        return result
