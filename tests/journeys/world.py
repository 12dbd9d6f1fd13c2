"""The real service and the real agents, with a simulated Lark and model around them."""

import contextlib
import copy
import functools
import itertools
import os
import shutil
import signal
import sqlite3
import tempfile
import time
from pathlib import Path

import psutil
import psycopg
import tomli_w

from bot.audit import replay
from bot.demo import service
from bot.demo.lark import LarkSimulator, Quirks
from bot.demo.model import DIRECT_MODEL, Say, ScriptedModel, claude_env, codex_config
from core.agents.codex.rpc import RpcConnection
from core.agents.errors import LeftUnanswered
from storage.integrity import verification
from storage.queries import runtimes
from tests.journeys import launcher
from tests.journeys.chat import Chat, Project
from tests.journeys.log import Log
from tests.waiting import until

ADMIN = "ou_admin"
AGENTS = ("codex", "claude")
CRASHES = (
    "step_failed",
    "notice_not_rendered",
    "reply_not_judged",
    "codex_message_unhandled",
    "claude_message_unhandled",
)


def processes_in(folder):
    """All that have anything to do with the folder, however they were started."""
    return [
        process
        for process in psutil.process_iter(["cmdline", "cwd", "environ"])
        if process.pid != os.getpid() and str(folder) in str(process.info)
    ]


@contextlib.contextmanager
def scratch(under):
    """Some journeys keep Carryon from cleaning up after its runtime, so what is left in the end is ended here."""
    with tempfile.TemporaryDirectory(prefix="carryon-test-", dir=under) as name:
        try:
            yield Path(name).resolve()
        finally:
            for process in processes_in(Path(name).resolve()):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()


class ForkedService(service.Service):
    @property
    def codex_home(self):
        return Path(self.env.get("CARRYON_CODEX__HOME") or self.settings["codex"]["home"])

    async def spawn(self):
        return await launcher.Forked.start(["serve", "--config", self.config_file], self.env, self.log)


class World:
    model_type = ScriptedModel

    def __init__(self, folder, lark, model, carryon):
        self.folder, self.lark, self.model, self.service = folder, lark, model, carryon
        self.settings = carryon.settings
        self.home = folder / "codex"
        self.projects, self.instances, self._stack = [], [carryon], contextlib.AsyncExitStack()
        self._numbers, self._log_at = itertools.count(1), functools.cache(Log)

    @classmethod
    @contextlib.asynccontextmanager
    async def create(cls, under="/var/tmp", direct=None, forked=True):
        """Not yet started. By default outside /tmp, all of which the sandbox may write."""

        def as_expected(call):
            named = [it for it in world.projects if call.folder in map(str, it.folders)]
            project, *_ = named or [it for it in world.projects if call.thread_id in it.threads]
            project.threads.add(call.thread_id)
            return project.scripts.pop(0) if project.scripts else [Say("No turn was expected.")]

        with scratch(under) as folder:
            settings = {
                "admins": [ADMIN],
                "codex": {"home": str(folder / "codex")},
                "claude": {"home": str(folder / "claude")},
                "continuation": {"delay_seconds": 0},
                "chat": {"progress_seconds": 3600, "burst_seconds": 0, "join_seconds": 0},
                "projects": {},
                "grants": [],
            }
            async with (
                LarkSimulator() as lark,
                cls.model_type(direct or as_expected) as model,
                cls.new_service(folder, lark, model, settings, forked) as carryon,
            ):
                world = cls(folder, lark, model, carryon)
                world.home.mkdir()
                config = codex_config(model.url, DIRECT_MODEL) | {"features": {}}  # as Codex has them by default
                (world.home / "config.toml").write_text(tomli_w.dumps(config))
                (folder / "user").mkdir()
                carryon.env |= {"HOME": str(folder / "user"), **claude_env(model.url)}
                async with world._stack:
                    yield world

    @staticmethod
    def new_service(folder, lark, model, settings, forked):
        return (ForkedService if forked else service.Service)(folder, lark, settings)

    @classmethod
    @contextlib.asynccontextmanager
    async def on_postgres(cls, server, **options):
        """Its own service is the host "a"."""
        async with cls.create(**options) as world:
            world.settings["database"], world.service.env["CARRYON_HOST"] = server.new_database(), "a"
            yield world

    @contextlib.contextmanager
    def borrowed(self):
        """For one test's use of a shared world. Its faults and settings are undone afterwards."""
        settings, scopes, crashes = copy.deepcopy(self.settings), set(self.lark.scopes), len(self.crashes)
        self.lark.quirks = Quirks(sends_per_second=None)
        yield self
        for fault in self.lark.faults:
            if fault.gate:
                fault.gate.set()
        self.lark.faults.clear()
        self.lark.scopes = scopes
        self.lark.advance(time.time() - self.lark.now())
        self.settings.clear()
        self.settings.update(settings)
        self.service.save()
        assert self.crashes[crashes:] == [], self.crashes[crashes:]

    async def instance(self, host, folder=None):
        """Another host, not yet started. It has the same config file, and folders of its own."""
        folder = self.folder / (folder or host)
        shutil.copytree(self.home, folder / "codex", ignore=lambda _, names: set(names) - {"config.toml"})
        other = await self._stack.enter_async_context(ForkedService(folder, self.lark, {}))
        other.settings, other.config_file = self.settings, self.service.config_file
        own = {"HOST": host, "DATA_DIR": other.data_dir, "CODEX__HOME": folder / "codex"}
        own["CLAUDE__HOME"] = folder / "claude"
        other.env = self.service.env | {f"CARRYON_{name}": str(value) for name, value in own.items()}
        self.instances.append(other)
        return other

    async def leader_is_chosen(self):
        await until(lambda: self.rows("SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND objid = 2"))

    async def check_records(self):
        assert (await self.service.db.read(verification.run)).findings == []
        assert (await self.service.db.read(replay.run)).ok
        assert self.crashes == [], self.crashes

    def chat(self, mode="direct", project=None, group=False, **keys):
        """A new person in a new chat, granted a new git project or the one given."""
        number = next(self._numbers)
        if project is None:
            project = Project(self, f"project{number}", mode)
            self.projects.append(project)
            host = {"host": "a"} if "database" in self.settings else {}
            self.settings["projects"][project.name] = {"path": str(project.path), **host, **keys}
        chat = Chat(self, project, f"ou_{number}", f"oc_{number}", group)
        self.settings["grants"].append(chat.grant)
        self.service.save()
        return chat

    def configure(self, **continuation):
        self.settings["continuation"].update(continuation)
        self.service.save()

    def configure_chat(self, **keys):
        self.settings["chat"].update(keys)
        self.service.save()

    def deadlines(self, **seconds):
        self.settings.setdefault("deadlines", {}).update({f"{name}_seconds": value for name, value in seconds.items()})
        self.service.save()

    def put_on_path(self, name, script):
        program = self.folder / "bin" / name
        program.parent.mkdir(exist_ok=True)
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
        self.service.env["PATH"] = f"{program.parent}:{self.service.env['PATH']}"

    async def kill_runtime(self, agent="codex"):
        runtime = await self.service.runtime(agent)
        runtime.send(signal.SIGKILL)
        await until(lambda: not runtime.alive)

    async def restart(self):
        await self.service.stop(signal.SIGKILL)
        await self.service.start()

    def rows(self, query, *values):
        if url := self.settings.get("database"):
            with psycopg.connect(url) as db:
                return cursor.fetchall() if (cursor := db.execute(query.replace("?", "%s"), values)).description else []
        with contextlib.closing(sqlite3.connect(self.service.data_dir / "carryon.db")) as db, db:
            return db.execute(query, values).fetchall()

    def log(self, *events):
        logs = (self._log_at(instance.log) for instance in self.instances)
        return [entry for log in logs for entry in log.entries() if entry["event"] in events]

    @property
    def crashes(self):
        return self.log(*CRASHES)

    async def cli(self, *words):
        return await launcher.run([*words, "--config", self.service.config_file], self.service.env)

    async def loaded(self):
        async with self.another_client() as codex:
            return set((await codex.call("thread/loaded/list", limit=1000))["data"])

    async def newest_turn_completes(self, thread):
        """As Codex itself says, whether or not Carryon is there."""
        async with self.another_client() as codex:

            async def completed():
                return (await codex.call("thread/turns/list", threadId=thread))["data"][0]["status"] == "completed"

            await until(completed)

    @contextlib.asynccontextmanager
    async def another_client(self, hear=None, socket=None):
        """Someone else's connection to the same Codex."""

        async def ignore(message):
            if hear:
                hear(message)
            raise LeftUnanswered

        socket = socket or Path((await self.service.db.read(runtimes.current, "codex")).socket)
        connection = await RpcConnection.open(socket, ignore)
        try:
            yield connection
        finally:
            await connection.close()
