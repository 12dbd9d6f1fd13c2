"""A thread's commands, with the approvals that they need. A command belongs to the relay, and may outlast its turn."""

import asyncio
from collections.abc import Collection
from dataclasses import replace
from functools import partial

from core.agents.claude import environment
from core.agents.claude.relay.calls import MAX_OUTPUT_CHARACTERS, Calls, NotRun
from core.agents.claude.sandbox import bubblewrap, proxy
from core.agents.claude.sandbox import command as shell_command
from core.agents.claude.sandbox.command import Output
from core.agents.types import CallStatus, Sandbox
from storage.db.text import storable
from storage.states import Choice, QuestionKind
from storage.values import Answer, Subject

MAX_RUNNING = 64
MAX_HOST_QUESTIONS = 10
"""One turn asks a person about this many hosts at most."""
SHOWN_BYTES = (8_000, 20_000)
"""The model sees this much of the start and of the end of what a command has printed."""
_COULD_NOT_START = 126
_YES = (Choice.ALLOW, Choice.ALLOW_FOR_SESSION)


class Command:
    def __init__(self, calls: Calls, call_id: str, text: str, sandbox: Sandbox, open_hosts: set[str]) -> None:
        self.id, self.calls, self._sandbox, self._open_hosts = call_id, calls, sandbox, open_hosts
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
            if question:
                await asyncio.wait([question])
            if question and not question.cancelled() and question.result():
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
        if host in self._open_hosts or proxy.is_listed(host, self._sandbox.download_hosts):
            return True
        asked = self.calls.hosts
        if self.calls.closed:  # What was allowed once has ended with the turn, and nobody can be asked.
            return False
        if host not in asked and self._sandbox.approvers != "never" and len(asked) < MAX_HOST_QUESTIONS:
            asked[host] = asyncio.create_task(self._ask_for(host))
        if len(self._unlisted) < MAX_HOST_QUESTIONS:
            self._unlisted[host] = asked.get(host)
        if question := asked.get(host):
            await asyncio.wait([question])
        return question is not None and not question.cancelled() and question.result()

    async def _ask_for(self, host: str) -> bool:
        choice = _choice(await self.calls.ask(self.id, Subject(QuestionKind.PERMISSIONS, host=host)))
        if choice is Choice.ALLOW_FOR_SESSION:
            self._open_hosts.add(host)
        return choice in _YES


class Commands:
    """What a person allows for the session lasts until the thread is unloaded."""

    def __init__(self) -> None:
        self._commands: dict[str, Command] = {}
        self._allowed: set[str] = set()
        self._open_hosts: set[str] = set()

    @property
    def running(self) -> tuple[str, ...]:
        return tuple(it.id for it in self._commands.values() if not it.task.done())

    def started_by(self, calls: Calls) -> tuple[str, ...]:
        return tuple(call_id for call_id in self.running if self._commands[call_id].calls is calls)

    async def start(self, calls: Calls, call_id: str, text: str, leaves_sandbox: bool, why: str) -> Command:
        """Raise `NotRun` if the command may not run."""
        if len(self.running) >= MAX_RUNNING:
            raise NotRun(f"{MAX_RUNNING} commands are running already. End one with KillShell first.")
        sandbox = await self._let_out(calls, call_id, text, why) if leaves_sandbox else calls.sandbox
        for unread in [it for it in self._commands.values() if it.task.done()][:-MAX_RUNNING]:
            self.forget(unread)
        calls.allow(call_id)
        command = self._commands[call_id] = Command(calls, call_id, text, sandbox, self._open_hosts)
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

    async def _let_out(self, calls: Calls, call_id: str, text: str, why: str) -> Sandbox:
        sandbox = calls.sandbox
        if sandbox.approvers == "never":
            raise NotRun("No command may leave the sandbox here, so it was not run.")
        if text not in self._allowed:
            folder, network = str(sandbox.access.folder), not sandbox.network
            answers = await calls.ask(call_id, Subject(QuestionKind.COMMAND, text, why or None, folder, network))
            if _choice(answers) not in _YES:
                raise NotRun((answers[0].text if answers else None) or "It was declined, and was not run.")
            if _choice(answers) is Choice.ALLOW_FOR_SESSION:
                self._allowed.add(text)
        access = replace(sandbox.access, writable=(bubblewrap.ROOT,), protected=())
        return replace(sandbox, access=access, network=True, download_hosts=())


def _choice(answers: list[Answer]) -> Choice | None:
    return answers[0].choice if answers else None
