"""The real service and the real Codex, with a simulated Lark and model around them."""

import asyncio
import contextlib
import itertools
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import psycopg
import tomli_w

from bot.audit import replay
from bot.demo import service
from bot.demo.lark import Fault, LarkSimulator
from bot.demo.model import CODE_MODE_MODEL, DIRECT_MODEL, Say, ScriptedModel, Wait, codex_config
from core.codex.rpc import Connection, LeftUnanswered
from storage import chain, runtimes
from storage.integrity import verification
from tests.journeys import launcher

MODELS = {"direct": DIRECT_MODEL, "code": CODE_MODE_MODEL}
ADMIN = "ou_admin"
PATIENCE_SECONDS = float(os.environ.get("PATIENCE_SECONDS", 60))
CRASHES = ("step_failed", "keeper_failed", "codex_message_unhandled")


async def until(condition):
    """Waits for a plain or async callable to give something true."""

    async def look():
        found = condition()
        return await found if asyncio.iscoroutine(found) else found

    return await service.until(look, PATIENCE_SECONDS)


def git(folder, *words):
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", *words]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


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
    def __init__(self, folder, lark, model, carryon):
        self.folder, self.lark, self.model, self.service = folder, lark, model, carryon
        self.settings = carryon.settings
        self.home = folder / "codex"
        self.projects, self.instances, self._stack = [], [carryon], contextlib.AsyncExitStack()
        self._numbers = itertools.count(1)

    @classmethod
    @contextlib.asynccontextmanager
    async def create(cls, under="/var/tmp", direct=None, forked=True):
        """Not yet started. By default outside /tmp, all of which the sandbox may write."""

        def as_expected(call):
            body = json.dumps(call.body)
            project = next(project for project in world.projects if any(f"{it}<" in body for it in project.folders))
            project.threads.add(call.thread_id)
            return project.scripts.pop(0) if project.scripts else [Say("No turn was expected.")]

        with scratch(under) as folder:
            settings = {
                "admins": [ADMIN],
                "codex": {"home": str(folder / "codex")},
                "continuation": {"delay_seconds": 0},
                "chat": {"progress_seconds": 3600, "burst_seconds": 0},
                "projects": {},
                "grants": [],
            }
            async with (
                LarkSimulator() as lark,
                ScriptedModel(direct or as_expected) as model,
                (ForkedService if forked else service.Service)(folder, lark, settings) as carryon,
            ):
                world = cls(folder, lark, model, carryon)
                world.home.mkdir()
                (world.home / "config.toml").write_text(tomli_w.dumps(codex_config(model.url, DIRECT_MODEL)))
                (folder / "user").mkdir()
                carryon.env["HOME"] = str(folder / "user")
                async with world._stack:
                    yield world

    @classmethod
    @contextlib.asynccontextmanager
    async def on_postgres(cls, server, **options):
        """Its own service is the host "a"."""
        async with cls.create(**options) as world:
            world.settings["database"], world.service.env["CARRYON_HOST"] = server.new_database(), "a"
            yield world

    async def instance(self, host, folder=None):
        """Another host, not yet started. It has the same config file, and folders of its own."""
        folder = self.folder / (folder or host)
        shutil.copytree(self.home, folder / "codex", ignore=lambda _, names: set(names) - {"config.toml"})
        other = await self._stack.enter_async_context(ForkedService(folder, self.lark, {}))
        other.settings, other.config_file = self.settings, self.service.config_file
        own = {"HOST": host, "DATA_DIR": other.data_dir, "CODEX__HOME": folder / "codex"}
        other.env = self.service.env | {f"CARRYON_{name}": str(value) for name, value in own.items()}
        self.instances.append(other)
        return other

    async def leader_is_chosen(self):
        await until(lambda: self.rows("SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND objid = 2"))

    async def check_records(self):
        assert (await self.service.db.read(verification.run)).findings == []
        assert (await self.service.db.read(replay.run)).ok
        assert self.log(*CRASHES) == []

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

    async def kill_runtime(self):
        runtime = await self.service.runtime()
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
        lines = [line for it in self.instances if it.log.exists() for line in it.log.read_text().splitlines()]
        return [entry for line in lines if line.startswith("{") and (entry := json.loads(line))["event"] in events]

    async def cli(self, *words):
        return await launcher.run([*words, "--config", self.service.config_file], self.service.env)

    async def loaded(self):
        async with self.another_client() as codex:
            return set((await codex.call("thread/loaded/list", limit=1000))["data"])

    @contextlib.asynccontextmanager
    async def another_client(self, hear=None, socket=None):
        """Someone else's connection to the same Codex."""

        async def ignore(message):
            if hear:
                hear(message)
            raise LeftUnanswered

        socket = socket or Path((await self.service.db.read(runtimes.current)).socket)
        connection = await Connection.open(socket, ignore)
        try:
            yield connection
        finally:
            await connection.close()


def _last_change(tx):
    """Reading a story is slow, and it seldom changes but with a record."""
    return chain.head(tx.connection()), time.monotonic() // 0.5


class Project:
    def __init__(self, world, name, mode):
        self.name, self.path = name, world.folder / name
        self.scripts, self.threads = [], set()
        (self.path / ".codex").mkdir(parents=True)
        (self.path / ".codex" / "config.toml").write_text(f'model = "{MODELS[mode]}"\n')
        git(self.path, "init", "--quiet")
        with (self.path / ".git" / "config").open("a") as config:
            config.write("[user]\nname = Test\nemail = test@example.invalid\n")
        git(self.path, "add", ".")
        git(self.path, "commit", "--quiet", "--message", "Start")

    @property
    def folders(self):
        links = (self.path / ".git" / "worktrees").glob("*/gitdir")
        return [self.path, *(Path(link.read_text().strip()).parent for link in links)]


class Chat:
    def __init__(self, world, project, user, chat_id, group):
        self.world, self.lark, self.project = world, world.lark, project
        self.user, self.id, self.group = user, chat_id, group
        self.path = project.path
        self.grant = {"project": project.name, "users": [user], "chats": [chat_id] if group else []}

    def set(self, **keys):
        self.world.settings["projects"][self.project.name].update(keys)
        self.world.service.save()

    def expect(self, *steps):
        """What the model does in the project's next turn."""
        self.project.scripts.append(steps)

    async def say(self, text, **how):
        how = {"sender": self.user, "chat": self.id, "group": self.group, "mention_bot": self.group} | how
        return await self.lark.say(text, **how)

    async def ask(self, text, *steps, **how):
        self.expect(*steps)
        return await self.say(text, **how)

    async def begin(self, text, *steps, then=(), **how):
        """Asks, and returns once `steps` are done and the turn is held open. Setting the gate lets `then` play."""
        pause = Wait()
        request = await self.ask(text, *steps, pause, *then, **how)
        await until(pause.reached.is_set)
        return request, pause.gate

    def gate_source(self, request, passing=0):
        """Holds up the planner at its fetch of the request's message, after letting some fetches pass."""
        if passing:
            self.lark.inject(Fault("get", message_id=request.id, times=passing))
        return self.lark.inject(Fault("get", message_id=request.id, gate=asyncio.Event()))

    async def audit(self, request):
        return await self.world.service.audit(request.id)

    async def story(self, request, wanted):
        seen = None

        async def look():
            nonlocal seen
            if seen == (seen := await self.world.service.db.read(_last_change)):
                return None
            story = await self.audit(request)
            return story if story and wanted(story) else None

        try:
            return await until(look)
        except TimeoutError:
            story = await self.audit(request) or {}
            told = [reply.text for reply in self.lark.replies_to(story.get("source_id", request.id))]
            gist = {key: story.get(key) for key in ("state", "turns", "decisions")}
            raise AssertionError(f"It never happened. {told} {gist} {self.world.log(*CRASHES)}") from None

    async def reaches(self, request, state):
        return await self.story(request, lambda story: story["state"] == state)

    async def held(self, request, reason, released_by=None):
        """Waits for this hold, and returns the decision."""

        def matches(decision):
            return decision["reason"] == reason and released_by in (None, decision["released_by"])

        def settled(story):
            return any(matches(made) or made["released_by"] != "itself" for made in story["decisions"][-1:])

        decision = (await self.story(request, settled))["decisions"][-1]
        if decision["action"] == "dispatch" and reason == "budget_spent":
            decision = (await self.story(request, lambda story: matches(story["decisions"][-1])))["decisions"][-1]
        assert matches(decision), decision
        return decision

    async def hears(self, message, words):
        """Waits for a reply to `message` that has these words, and returns it."""
        try:
            return await until(lambda: next((m for m in self.replies(message) if words in m.text), None))
        except TimeoutError:
            raise AssertionError(f"{words!r} is not in {[m.text for m in self.replies(message)]}") from None

    async def settle(self):
        """Waits until all that was said so far has been read and its replies sent."""
        await self.hears(await self.say("/help"), "/status")

    def replies(self, message):
        """Without its receipt, which goes out apart from the rest."""
        return [reply for reply in self.lark.replies_to(message.id) if not reply.text.startswith("Queued.")]

    async def receipt(self, message):
        return await until(lambda: next((m for m in self.lark.replies_to(message.id) if "Queued." in m.text), None))

    async def post(self, kind, content, *steps, **how):
        if steps:
            self.expect(*steps)
        return await self.lark.post(kind, content, **{"sender": self.user, "chat": self.id} | how)

    def answers(self, message):
        return [reply.text for reply in self.replies(message) if reply.msg_type == "post"]

    async def click(self, card, label, **how):
        """Returns the toast."""
        return (await self.lark.click(card.id, label, **{"sender": self.user} | how))["toast"]["content"]

    def running(self, program):
        processes = psutil.process_iter(["cwd", "cmdline"])
        return [p for p in processes if p.info["cwd"] == str(self.path) and (p.info["cmdline"] or [""])[0] == program]

    def read(self, name):
        path = self.path / name
        return path.read_text() if path.exists() else None

    @property
    def model_calls(self):
        return [call for call in self.world.model.calls if call.thread_id in self.project.threads]

    @property
    def conversions(self):
        return [call for call in self.model_calls if "format" in call.body.get("text", {})]

    @property
    def prompts(self):
        """The input of each turn that reached the model."""
        return list({call.turn_id: call.prompt for call in self.model_calls}.values())
