"""A thread's commands. A command belongs to the relay, and may outlast its turn."""

import asyncio
from collections.abc import Collection
from functools import partial

from core.agents.claude import environment
from core.agents.claude.relay import approvals
from core.agents.claude.relay.calls import MAX_OUTPUT_CHARACTERS, Calls, NotRun
from core.agents.claude.sandbox import command as shell_command
from core.agents.claude.sandbox import proxy
from core.agents.claude.sandbox.command import Output
from core.agents.types import CallStatus, Sandbox
from storage.db.text import storable

MAX_RUNNING = 64
SHOWN_BYTES = (8_000, 20_000)
"""The model sees this much of the start and of the end of what a command has printed."""
_COULD_NOT_START = 126


class Command:
    def __init__(self, calls: Calls, call_id: str, text: str, sandbox: Sandbox) -> None:
        self.id, self.calls, self._sandbox = call_id, calls, sandbox
        self.unread = Output(*SHOWN_BYTES)
        self.exit_code: int | None = None
        self._unlisted: dict[str, asyncio.Task[bool] | None] = {}
        self._ending = asyncio.Event()
        self.task = asyncio.create_task(self._run(text))

    def end(self) -> None:
        self._ending.set()

    async def host_notes(self) -> list[str]:
        """Say what became of the hosts that it has asked for. A client may give up sooner than a person answers."""
        notes = []
        while self._unlisted:
            host, question = self._unlisted.popitem()
            if await _answer(question):
                notes.append(f"A person has allowed {host}. If the command gave up waiting for that, run it again.")
            else:
                notes.append(f"{host} is not among this project's download_hosts, and nobody has allowed it.")
        return notes

    async def _run(self, text: str) -> None:
        context, tail = self.calls.context, Output(0, MAX_OUTPUT_CHARACTERS)
        env = environment.of_commands(context.env)
        start = partial(shell_command.run, context.setup.bubblewrap, self._sandbox, env, text, self._allows)
        running, ending = asyncio.create_task(start(self.unread, tail)), asyncio.create_task(self._ending.wait())
        await asyncio.wait([running, ending], return_when=asyncio.FIRST_COMPLETED)
        running.cancel()
        ending.cancel()
        await asyncio.wait([running])
        if running.cancelled():
            status = CallStatus.TERMINATED
        elif error := running.exception():
            self.unread.add(f"It could not be started: {error}".encode(errors="replace"))
            status, self.exit_code = CallStatus.FAILED, _COULD_NOT_START
        else:
            self.exit_code = running.result()
            status = CallStatus.FAILED if self.exit_code else CallStatus.SUCCEEDED
        await self.calls.finish(self.id, status, self.exit_code, storable(tail.last.decode(errors="replace")))
        asyncio.get_running_loop().call_soon(self.calls.announce_end, self.id)

    async def _allows(self, host: str) -> bool:
        if proxy.is_listed(host, self._sandbox.download_hosts):
            return True
        question = approvals.about_host(self.calls, self.id, host)
        if len(self._unlisted) < approvals.MAX_HOST_QUESTIONS:
            self._unlisted[host] = question
        return await _answer(question)


class Commands:
    def __init__(self) -> None:
        self._commands: dict[str, Command] = {}
        self.approvals = approvals.Approvals()

    @property
    def running(self) -> tuple[str, ...]:
        return tuple(it.id for it in self._commands.values() if not it.task.done())

    def started_by(self, calls: Calls) -> tuple[str, ...]:
        return tuple(call_id for call_id in self.running if self._commands[call_id].calls is calls)

    async def start(self, calls: Calls, call_id: str, text: str, leaves_sandbox: bool, why: str) -> Command:
        """Raise `NotRun` if the command may not run."""
        if call_id in self.running:  # Some providers number the calls of each turn from the start.
            raise NotRun("A command with the id of this call is still running, so it was not run.")
        if len(self.running) >= MAX_RUNNING:
            raise NotRun(f"{MAX_RUNNING} commands are running already. End one with KillShell first.")
        sandbox = self.approvals.sandbox(calls)
        if leaves_sandbox:
            sandbox = await self.approvals.let_out(calls, call_id, text, why)
        for unread in [it for it in self._commands.values() if it.task.done()][:-MAX_RUNNING]:
            self.forget(unread)
        calls.allow(call_id)
        command = self._commands[call_id] = Command(calls, call_id, text, sandbox)
        return command

    def get(self, call_id: str) -> Command:
        if not (command := self._commands.get(call_id)):
            raise NotRun("No background command has that ID. It has ended, if there was one.")
        return command

    def forget(self, command: Command) -> None:
        self._commands.pop(command.id, None)

    def end(self, call_ids: Collection[str]) -> None:
        for call_id in self._commands.keys() & call_ids:
            self._commands[call_id].end()

    async def close(self) -> None:
        self.end(self.running)
        await asyncio.gather(*(command.task for command in self._commands.values()))


async def _answer(question: asyncio.Task[bool] | None) -> bool:
    """Many wait for one question, so none of them cancels it."""
    if question:
        await asyncio.wait([question])
    return question is not None and not question.cancelled() and question.result()
