"""The fake's `Agent`. Its runtime is a real process that only sleeps, so that the core can watch it and end it."""

import asyncio
import contextlib
import itertools
import json
import os
import time
from dataclasses import asdict

from core.agents.errors import Disconnected
from core.agents.types import Advice, CallKind, Guarantees, ProcessSpec, RuntimeSetup, Sighting, TornSighting
from core.sandbox import subprocesses
from tests.support.clock import clock
from tests.support.fake_agent.connection import FakeConnection
from tests.support.fake_agent.play import PATCH, PLAN, SHELL
from tests.support.fake_agent.state import Runtime

ALL_GUARANTEES = Guarantees(confines=True, witnessed=True, keeps_turn_ids=True, survives_restart=True)

# Its "socket" is a pipe that it holds open, so that its end can be noticed without polling.
_RUNTIME = 'mkfifo "$0.new" && exec 3<>"$0.new" && mv "$0.new" "$0" && exec sleep 86400'
_KINDS = {SHELL: CallKind.COMMAND, PATCH: CallKind.FILE_CHANGE, PLAN: CallKind.PLAN}
_HARMLESS = ("propose_schedule", "request_user_input", "send_file", "unfinished_work", "withdraw_work")


class FakeAgent:
    """One object serves a world through all its restarts, since it also stands for the agent's files."""

    label = "The fake agent"
    lacks = ()
    advice = Advice(("start", "login", "provider", "sandbox", "witness"), "the test")
    efforts = ("low", "medium", "high")
    placeholders = (".fake",)

    def __init__(self, model, home, spool, guarantees=ALL_GUARANTEES):
        self.model, self.guarantees, self._home, self._spool = model, guarantees, home, spool
        self.threads = {}
        self.errors = []
        """These are faults of the fake itself, or steps that it cannot play."""
        self._runtimes, self._pipes, self._tasks = {}, {}, set()
        self._starting, self._numbers = contextlib.ExitStack(), itertools.count()

    async def aclose(self):
        self._starting.close()
        for socket in list(self._runtimes):
            self._lose(socket)
        await asyncio.gather(*self._tasks)

    def spawn(self, work):
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def witness(self, *seen):
        """Do what the hook would. The file's time must follow the test's clock, and not the kernel's."""
        if self.guarantees.witnessed:
            draft = self._spool.with_name("sighting")
            draft.write_text(json.dumps(asdict(Sighting(*seen))))
            os.utime(draft, (time.time(),) * 2)
            draft.rename(self._spool / f"{self._home.name}-{next(self._numbers):012}.json")

    def _lose(self, socket):
        asyncio.get_running_loop().remove_reader(pipe := self._pipes.pop(socket))
        os.close(pipe)
        self._runtimes.pop(socket).end()

    # The rest is the interface.

    def private_paths(self):
        return [self._home]

    def images_folder(self, thread_id):
        return self._home / "images" / thread_id

    async def run_confined(self, access, network, argv, seconds, most):
        """Nothing is confined here, so the core's probe of the sandbox is told that it has found nothing exposed."""
        if "probe" in argv:
            return subprocesses.Ran(0, b"probed\n", "", cut=False)
        env = {name: os.environ[name] for name in ("HOME", "PATH")}
        return await subprocesses.run(argv, env, seconds, max_bytes=most)

    async def run_command(self, sandbox, command, seconds, most):
        env, folder = {name: os.environ[name] for name in ("HOME", "PATH")}, sandbox.access.folder
        return await subprocesses.run_shell(
            (), env, command=command, folder=folder, variables=sandbox.env, seconds=seconds, max_bytes=most
        )

    def setup(self, hook):
        return RuntimeSetup({"PATH": os.defpath}, "fake")

    async def process_spec(self, hook, socket):
        self._starting.enter_context(clock.held())
        return ProcessSpec(("/bin/sh", "-c", _RUNTIME, str(socket)), self.setup(hook).env, self._home)

    def explain_exit(self, output):
        return f"The fake agent did not start: {output}"

    async def connect(self, runtime_id, socket, hook, host):
        self._starting.close()
        if socket not in self._runtimes:
            try:
                self._pipes[socket] = os.open(socket, os.O_RDONLY | os.O_NONBLOCK)
            except OSError as error:
                raise Disconnected("the fake agent is not running") from error
            self._runtimes[socket] = Runtime(self)
            asyncio.get_running_loop().add_reader(self._pipes[socket], self._lose, socket)
        runtime = self._runtimes[socket]
        runtime.attach(connection := FakeConnection(runtime_id, runtime, host))
        return connection

    def parse_sighting(self, data):
        try:
            return Sighting(**json.loads(data))
        except (ValueError, TypeError):
            return TornSighting()

    def kind_of(self, tool):
        return CallKind.NO_EFFECT if tool in _HARMLESS else _KINDS.get(tool, CallKind.UNKNOWN)

    async def read_usage(self, turn, log):
        turns = self.threads[turn.thread_id].turns
        return next((native.usage for native in turns if native.id == turn.native_id), None)

    async def read_newest_turn(self, thread_id):
        return thread.turns[-1].view() if (thread := self.threads.get(thread_id)) and thread.turns else None

    def resume_command(self, thread_id):
        return f"fake resume {thread_id}"

    async def diagnose(self, hook, secret):
        return dict.fromkeys(self.advice.checks, "It is a fake.")
