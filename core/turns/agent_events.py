"""Handling what the agent sends of its own accord: tool calls, questions, and word that a command has ended."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import structlog

from core import retry
from core.agents.errors import LeftUnanswered, Refused
from core.agents.types import AgentQuestion, ToolResult
from core.continuation import actions as work_actions
from core.give_up import engine as give_up
from core.questions import actions as question_actions
from core.questions.worker import QuestionWorker
from core.sandbox.sandboxes import Sandboxes
from core.terminals import actions as terminal_actions
from core.traces.tracer import Tracer
from core.turns import extras, tools
from storage.db.database import Database, Tx
from storage.notice_types import NotCarried
from storage.values import Answer

log = structlog.get_logger()

T = TypeVar("T")


@dataclass(frozen=True)
class AgentEvents:
    """This is the `AgentHost` for one runtime."""

    db: Database
    sandboxes: Sandboxes
    questions: QuestionWorker
    tracer: Tracer
    runtime_id: int

    async def call_tool(self, thread_id: str, call_id: str, name: str, arguments: Any) -> ToolResult:
        answer = partial(tools.answer, self.db, self.sandboxes, thread_id, call_id, name, arguments)
        return await self._persist("call_tool", thread_id, call_id, answer)

    async def ask(self, question: AgentQuestion) -> Sequence[Answer]:
        ask = partial(self.questions.ask, self.runtime_id, question)
        return await self._persist("ask", question.thread_id, question.request_id, ask)

    async def question_withdrawn(self, thread_id: str, request_id: str) -> None:
        withdraw = partial(self.db.write, question_actions.withdraw, thread_id, request_id)
        await self._persist("question_withdrawn", thread_id, None, withdraw)

    async def command_ended(self, thread_id: str, call_id: str) -> None:
        await self.tracer.call_ended(thread_id, call_id)
        await self._persist("command_ended", thread_id, None, partial(self.db.write, _look_again, thread_id, call_id))

    async def request_refused(self, thread_id: str, request_id: str, why: NotCarried) -> None:
        log.warning("agent_request_refused", thread=thread_id, why=why.why, name=why.name)
        tell = partial(self.db.write, extras.tell_of_refusal, thread_id, request_id, why)
        await self._persist("request_refused", thread_id, None, tell)

    async def message_unreadable(self, thread_id: str, request_id: str | None, error: Exception) -> None:
        await self._give_up("read", thread_id, request_id, error)

    async def _persist(self, name: str, thread_id: str, request_id: str | None, call: Callable[[], Awaitable[T]]) -> T:
        """The agent takes any error for a person's "no", so one is raised only once the message has been given up."""
        try:
            return await retry.persist(self.db, give_up.CALLS, (name, id(call)), call, (LeftUnanswered,))
        except LeftUnanswered:
            raise
        except Exception as error:
            await self._give_up(name, thread_id, request_id, error)
            raise Refused("Carryon could not handle this request") from None

    async def _give_up(self, name: str, thread_id: str, request_id: str | None, error: Exception) -> None:
        log.error("job_given_up", worker=give_up.CALLS, key=name, error=error)
        await self.db.write_retrying(give_up.unanswered, thread_id, request_id is not None, type(error).__name__)
        if request_id is not None:
            await self.db.write_retrying(question_actions.withdraw, thread_id, request_id)


def _look_again(tx: Tx, thread_id: str, call_id: str) -> None:
    work_actions.replan_idle_thread(tx, thread_id)
    terminal_actions.recheck(tx, call_id)
