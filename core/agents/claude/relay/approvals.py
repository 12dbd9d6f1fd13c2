"""What a person has allowed beyond the project's sandbox. It is forgotten when the thread is unloaded."""

import asyncio
from dataclasses import replace

from core.agents.claude.relay.calls import Calls, NotRun
from core.agents.claude.sandbox import bubblewrap
from core.agents.types import Sandbox
from storage.states import Choice, QuestionKind
from storage.values import Subject

MAX_HOST_QUESTIONS = 10
"""One turn asks a person about this many hosts at most."""


class Approvals:
    def __init__(self) -> None:
        self._commands: set[str] = set()
        self._network_for_session = False
        self._network_for_turn: str | None = None

    def sandbox(self, calls: Calls) -> Sandbox:
        """Return the sandbox of a command that starts now."""
        allowed = self._network_for_session or self._network_for_turn == calls.native_turn_id
        return replace(calls.sandbox, network=True) if allowed and not calls.read_only else calls.sandbox

    async def let_out(self, calls: Calls, call_id: str, command: str, why: str) -> Sandbox:
        """Return the sandbox of a command that may write anywhere, or raise `NotRun`."""
        if command not in self._commands:
            subject = Subject(QuestionKind.COMMAND, command, why or None, str(calls.sandbox.access.folder))
            if await _allowed(calls, call_id, subject) is Choice.ALLOW_FOR_SESSION:
                self._commands.add(command)
        _check_may_ask(calls)
        sandbox, installed = self.sandbox(calls), calls.context.setup.installed
        # Inside a temporary folder, each folder above a hidden path is read-only. A project in one needs its own rule.
        kept = (path for path in sandbox.access.writable if not any(map(path.is_relative_to, installed)))
        access = replace(sandbox.access, writable=(bubblewrap.ROOT, *kept), protected=installed)
        return replace(sandbox, access=access)

    async def open_network(self, calls: Calls, call_id: str, why: str) -> None:
        """Raise `NotRun` unless the commands that start from now on have the network."""
        if calls.sandbox.download_hosts:
            raise NotRun("This project has download_hosts. Run the command: it asks for each host that it needs.")
        if not self.sandbox(calls).network:
            choice = await _allowed(calls, call_id, Subject(QuestionKind.PERMISSIONS, reason=why or None, network=True))
            self._network_for_turn = calls.native_turn_id
            self._network_for_session = choice is Choice.ALLOW_FOR_SESSION


def about_host(calls: Calls, call_id: str, host: str) -> asyncio.Task[bool] | None:
    """Return the turn's one question about an unlisted host, or None if nobody can be asked."""

    async def ask() -> bool:
        try:
            return bool(await _allowed(calls, call_id, Subject(QuestionKind.PERMISSIONS, host=host, once=True)))
        except NotRun:
            return False

    if calls.closed:  # What was allowed has ended with the turn.
        return None
    if host not in calls.hosts and len(calls.hosts) < MAX_HOST_QUESTIONS:
        calls.hosts[host] = asyncio.create_task(ask())
    return calls.hosts.get(host)


async def _allowed(calls: Calls, call_id: str, subject: Subject) -> Choice:
    _check_may_ask(calls)
    answers = await calls.ask(call_id, subject)
    if answers and answers[0].choice in (Choice.ALLOW, Choice.ALLOW_FOR_SESSION):
        return Choice(answers[0].choice)
    raise NotRun((answers[0].text if answers else None) or "It was declined.")


def _check_may_ask(calls: Calls) -> None:
    if calls.sandbox.approvers == "never":
        raise NotRun("It was declined, since the sandbox cannot be widened here.")
