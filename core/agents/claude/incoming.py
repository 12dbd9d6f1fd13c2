"""The calls that the relay makes to Carryon. Each is passed on to the core, or kept until the core asks for it."""

from collections.abc import Sequence
from typing import Any

from core.agents.base import AgentHost
from core.agents.changes import Changes
from core.agents.types import Activity, AgentQuestion, ToolResult, TurnView
from storage.notice_types import NotCarried
from storage.values import Answer


class Incoming:
    ASKED_AGAIN = ("call_tool", "ask")
    """The relay repeats these on the next connection, so they are cancelled when this one closes."""

    def __init__(self, host: AgentHost) -> None:
        self._host = host
        self.changes = Changes()
        self.activities: dict[str, Activity] = {}
        self.announced: dict[str, TurnView] = {}

    async def call_tool(self, thread_id: str, call_id: str, name: str, arguments: Any) -> ToolResult:
        return await self._host.call_tool(thread_id, call_id, name, arguments)

    async def ask(self, question: AgentQuestion) -> Sequence[Answer]:
        return list(await self._host.ask(question))

    async def question_withdrawn(self, thread_id: str, request_id: str) -> None:
        await self._host.question_withdrawn(thread_id, request_id)

    async def command_ended(self, thread_id: str, call_id: str) -> None:
        await self._host.command_ended(thread_id, call_id)

    async def request_refused(self, thread_id: str, request_id: str, name: str) -> None:
        await self._host.request_refused(thread_id, request_id, NotCarried("request", name))

    async def activity(self, thread_id: str, activity: Activity) -> None:
        self.activities[thread_id] = activity

    async def turn_ended(self, thread_id: str, summary: TurnView) -> None:
        if self.changes.announce(thread_id):
            self.announced[thread_id] = summary

    async def unloaded(self, thread_id: str) -> None:
        self.activities.pop(thread_id, None)
        self.changes.announce(thread_id)
