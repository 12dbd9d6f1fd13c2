"""Recording one turn's tool calls, with the witness and in the journal. A call that cannot be recorded does not run."""

import asyncio
import contextlib
from dataclasses import dataclass, field, replace
from typing import Any

from core.agents.claude import environment, tools, wire
from core.agents.claude.journal import Entry, Journal
from core.agents.claude.relay.context import Context
from core.agents.types import Call, CallKind, CallStatus, Sandbox, Sighting
from core.sandbox import subprocesses
from storage.values import Answer, Subject

HOOK_SECONDS = 30
MAX_OUTPUT_CHARACTERS = 4000
_WORDS = {
    CallStatus.SUCCEEDED: "completed",
    CallStatus.FAILED: "failed",
    CallStatus.TERMINATED: "terminated",
    CallStatus.NOT_RUN: "declined",
}


class NotRun(Exception):
    """The call is refused. The model is told this message."""


@dataclass
class Calls:
    context: Context
    journal: Journal
    thread_id: str
    native_turn_id: str
    project: Sandbox
    read_only: bool
    hosts: dict[str, asyncio.Task[bool]] = field(default_factory=dict)
    """This has the question about each unlisted host that a command of this turn has asked for."""
    closed: bool = False
    _seen: dict[str, Sighting] = field(default_factory=dict)
    _allowed: set[str] = field(default_factory=set)

    @property
    def sandbox(self) -> Sandbox:
        if not self.read_only:
            return self.project
        return replace(self.project, access=replace(self.project.access, writable=()), approvers="never")

    def __contains__(self, call_id: str) -> bool:
        return call_id in self._seen

    async def begin(self, call_id: str, tool: str, text: str = "", host_arguments: Any = None) -> None:
        """Raise `NotRun` if the witness cannot record the call."""
        if call_id in self._seen:  # The witness could not tell the two apart.
            raise NotRun("This call has the id of an earlier one, so it was not run.")
        seen = self._seen[call_id] = Sighting(self.thread_id, self.native_turn_id, call_id, tool, text, before=True)
        if not await self._witness(seen):
            raise NotRun("Carryon cannot record this call, so it was not run.")
        host_tool = None if host_arguments is None else tool
        self._put(Call(call_id, tools.kind_of(tool), CallStatus.RUNNING, host_tool=host_tool, arguments=host_arguments))

    def allow(self, call_id: str) -> None:
        """From now on, the call may have an effect."""
        self._allowed.add(call_id)

    def is_open(self, call_id: str) -> bool:
        call = self._listed.get(call_id)
        return call is not None and call.status is CallStatus.RUNNING

    def refuse(self, call_id: str) -> None:
        if self.is_open(call_id) and call_id not in self._allowed:
            self._end(call_id, CallStatus.NOT_RUN)

    async def finish(self, call_id: str, status: CallStatus, exit_code: int | None = None, output: str = "") -> None:
        await self._witness(replace(self._seen[call_id], before=False))
        self._end(call_id, status, exit_code=exit_code, output=output[-MAX_OUTPUT_CHARACTERS:])

    def announce_end(self, call_id: str) -> None:
        self.context.carryon.notify("command_ended", thread_id=self.thread_id, call_id=call_id)

    def note_unseen(self, call_id: str) -> None:
        """Claude Code has run a tool without asking. That holds the remaining work."""
        self._put(Call(call_id, CallKind.UNKNOWN, CallStatus.UNKNOWN))

    async def ask(self, call_id: str, *subjects: Subject) -> list[Answer]:
        return await self.context.carryon.ask(self.thread_id, self.native_turn_id, call_id, *subjects)

    async def close(self) -> None:
        """The turn has ended. Only its commands go on."""
        self.closed = True
        for question in self.hosts.values():
            question.cancel()
        await asyncio.gather(*self.hosts.values(), return_exceptions=True)
        for call in [it for it in self._listed.values() if it.status is CallStatus.RUNNING]:
            if call.id not in self._allowed:
                self._end(call.id, CallStatus.NOT_RUN)
            elif call.kind is not CallKind.COMMAND:
                self._end(call.id, CallStatus.TERMINATED)

    @property
    def _listed(self) -> dict[str, Call]:
        return self.journal.turns[self.native_turn_id].calls

    def _end(self, call_id: str, status: CallStatus, **more: Any) -> None:
        self._put(replace(self._listed[call_id], status=status, native_status=_WORDS[status], **more))

    def _put(self, call: Call) -> None:
        self.journal.add(Entry(self.native_turn_id, call=call))

    async def _witness(self, seen: Sighting) -> bool:
        """The hook is never cut short, since that would leave a torn record."""
        env = environment.of_commands(self.context.env)
        hook = subprocesses.run(["/bin/sh", "-c", self.context.setup.hook], env, HOOK_SECONDS, given=wire.encode(seen))
        with contextlib.suppress(subprocesses.DidNotFinish):
            return (await asyncio.shield(hook)).code == 0
        return False
