"""As much of the core as it takes to call an agent directly: a runtime, a host, and a project with a thread."""

import asyncio
import contextlib
import itertools
import signal
from dataclasses import replace

from bot.demo.model import CODE_MODE_MODEL, Say, Wait
from core.agents.errors import Refused
from core.agents.types import Access, Sandbox, ThreadSpec, ToolResult, ToolSpec, TurnRef
from core.runtime import cleanup, process_tree, witness
from core.runtime.process import Child, Domain
from core.runtime.process_tree import Tree
from storage.states import Purpose
from storage.values import Prompt, WitnessedCall
from tests.waiting import until

TOOL = ToolSpec("unfinished_work", "Report what remains.", {"type": "object", "properties": {}})


class Host:
    """It keeps all that it is told. A test answers a question by setting the result of its future."""

    def __init__(self):
        self.tool_calls, self.questions, self.withdrawn, self.ended, self.unreadable = [], [], [], [], []
        self.refused = []

    async def call_tool(self, thread_id, call_id, name, arguments):
        self.tool_calls.append((thread_id, call_id, name, arguments))
        if arguments.get("remaining") == "Refuse.":
            raise Refused("it was given up")
        return ToolResult(True, "The host has it.")

    async def ask(self, question):
        self.questions.append((question, answer := asyncio.get_running_loop().create_future()))
        return await answer

    async def question_withdrawn(self, thread_id, request_id):
        self.withdrawn.append((thread_id, request_id))

    async def command_ended(self, thread_id, call_id):
        self.ended.append((thread_id, call_id))

    async def request_refused(self, thread_id, request_id, why):
        self.refused.append(why)

    async def message_unreadable(self, thread_id, request_id, error):
        self.unreadable.append(error)


class Rig:
    def __init__(self, folder):
        self.folder, self.data, self.spool = folder, folder / "data", folder / "data" / "witness"
        self.hook, self.host, self.secret = witness.command(self.spool), Host(), self.data / "secret"
        self.other_model, self.asks_for_patches, self.marks_secrets = CODE_MODE_MODEL, True, True
        self.agent = self.model = self.connection = self._child = None
        self._projects, self._numbers = [], itertools.count(1)
        self.spool.mkdir(parents=True)
        self.secret.write_text("the-secret")

    def direct(self, call):
        project = next(project for project in self._projects if str(project.folder) == call.folder)
        return project.scripts.pop(0) if project.scripts else [Say("No turn was expected.")]

    async def start(self):
        self.runtime_id = next(self._numbers)
        self.socket = self.data / f"runtime-{self.runtime_id}.sock"
        spec = await self.agent.process_spec(self.hook, self.socket)
        self._child = Child(list(spec.argv), dict(spec.env), spec.cwd, self.data / "runtime.log")
        self._child.release()
        await until(self.socket.exists)
        await self.connect()

    @property
    def pid(self):
        return self._child.process.pid

    async def connect(self):
        self.connection = await self.agent.connect(self.runtime_id, self.socket, self.hook, self.host)

    async def kill(self):
        """End the runtime without a warning, and then all that it has started."""
        if child := self._child:
            self._child, tree = None, Tree(Domain.here(), child.process, frozenset(), str(self.data))
            tree = replace(tree, descendants=frozenset(process_tree.living(tree)))
            child.process.send(signal.SIGKILL)
            await process_tree.end(tree)
            cleanup.remove_socket(self.socket)

    async def aclose(self):
        if self.connection:
            await self.connection.close()
        await self.kill()

    async def project(self, name="project"):
        self._projects.append(project := Project(self, self.folder / f"{name}{next(self._numbers)}"))
        await project.open()
        return project

    def sightings(self, thread_id):
        paths = sorted(self.spool.glob("*.json"), key=lambda path: (path.stat().st_mtime_ns, path.name))
        seen = (self.agent.parse_sighting(path.read_bytes()) for path in paths)
        return [sighting for sighting in seen if sighting.thread_id == thread_id]


class Project:
    """A folder with one thread."""

    def __init__(self, rig, folder):
        self.rig, self.folder, self.scripts = rig, folder, []
        self.thread_id = self.since = None
        self._numbers = itertools.count(1)
        folder.mkdir()
        self.sandbox = Sandbox(Access(folder, (folder,), (), (rig.data,)), False, {"GIVEN": "to commands"}, "owner")

    @property
    def connection(self):
        return self.rig.connection

    @property
    def model_calls(self):
        return [call for call in self.rig.model.calls if call.thread_id == self.thread_id]

    async def open(self, **changes):
        self.sandbox = replace(self.sandbox, **changes)
        self.thread = await self.connection.open_thread(self.thread_id, ThreadSpec(self.sandbox, "Be brief.", (TOOL,)))
        self.thread_id, self.since = self.thread.id, self.thread.loaded_at or self.since
        return self.thread

    async def next_turn(self, **keys):
        after = (await self.connection.await_idle(self.thread_id, self.since)).after_native_id
        keys = {"model": self.thread.model, "effort": self.thread.effort} | keys
        return TurnRef(f"om_{next(self._numbers)}", self.thread_id, after_native_id=after, **keys)

    async def send(self, *steps, text="Go.", images=(), purpose=Purpose.TASK, **keys):
        turn = await self.next_turn(**keys)
        self.scripts.append(steps)
        prompt = Prompt(text, f"This is turn {turn.id}.", images, purpose)
        return replace(turn, native_id=await self.connection.start_turn(turn, prompt))

    async def begin(self, *steps, then=()):
        """Return once `steps` are done and the turn is held open. Setting the gate lets `then` play."""
        turn = await self.send(*steps, pause := Wait(), *then)
        await until(pause.reached.is_set)
        return turn, pause.gate

    async def view(self, turn):
        with contextlib.suppress(Refused):  # An agent may not have stored a turn that it has only just taken.
            return next((it for it in await self.connection.turns_since(turn) if it.native_id == turn.native_id), None)

    async def end_of(self, turn):
        async def ended():
            return view if (view := await self.view(turn)) and view.ended else None

        return await until(ended)

    async def play(self, *steps, **how):
        return await self.end_of(await self.send(*steps, **how))

    async def question(self, number=0):
        """Return a question of this thread's, and the future that answers it."""

        def asked():
            return [pair for pair in self.rig.host.questions if pair[0].thread_id == self.thread_id][number:]

        return (await until(asked))[0]

    async def history(self, turn):
        async def witnessed(native_ids):
            self.witness_asked_for, seen = list(native_ids), self.rig.sightings(self.thread_id)
            returned = {it.call_id for it in seen if not it.before}
            begun = (it for it in seen if it.before and it.native_turn_id in native_ids)
            return [
                WitnessedCall(it.call_id, it.native_turn_id, it.tool, it.command, it.call_id in returned)
                for it in begun
            ]

        return await self.connection.read_history(turn, self.since, witnessed)
