"""Putting the agent's approvals and questions to the chat, and giving it the answers.

The agent asks again whenever we re-attach, so each of its requests is handled from the start. What was asked or
answered before is found in the rows.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import astuple, replace
from pathlib import Path

from config.live import LiveConfig
from core.agents.errors import LeftUnanswered
from core.agents.types import AgentQuestion
from core.questions import actions as question_actions
from core.questions import answers, pointless
from core.questions.actions import Moot, Posing
from core.runtime.witness import Spool
from core.sandbox.sandboxes import Sandboxes
from storage import notice_types
from storage.db.database import Database, Topic
from storage.queries import questions, requests, witness
from storage.states import Choice, NoticeKind, QuestionKind
from storage.tables import Turn
from storage.values import Answer, Subject

MAX_SUBJECT_BYTES = 100_000  # Nobody can review more in a chat, and nothing is approved unseen.


def too_long(subjects: Sequence[Subject]) -> bool:
    return len(str([astuple(subject) for subject in subjects]).encode()) > MAX_SUBJECT_BYTES


class QuestionWorker:
    def __init__(self, db: Database, config: LiveConfig, spool: Spool, sandboxes: Sandboxes) -> None:
        self._db, self._config, self._spool, self._sandboxes = db, config, spool, sandboxes
        self._changed = asyncio.Event()
        db.listen(Topic.QUESTIONS, self._wake)

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def expire(self, question_id: str) -> None:
        await self._db.write(answers.expire, question_id)

    async def ask(self, runtime_id: int, asked: AgentQuestion) -> list[Answer]:
        """Wait for the answers. With none, the agent is to take it as declined."""
        turn = await self._db.read(requests.live_in_thread, asked.thread_id)
        if not turn or turn.runtime_id != runtime_id or _is_of_another(asked, turn):
            return []  # It is from another client's turn or from an earlier turn's script, so nobody here owns it.
        if not (subjects := await self._subjects(asked)):
            return []
        approval, native_id, call_id = subjects[0].kind.approval, asked.request_id, asked.call_id
        settings, session = await self._config.current(), await self._db.read(questions.session_of, turn)
        if (subjects[0].paths or asked.files) and session.project in settings.projects:
            access = await self._sandboxes.boundary(session.project, Path(turn.folder))
            if found := await asyncio.to_thread(pointless.obstacle, subjects[0], asked.files, access):
                await self._db.write(question_actions.decline_unasked, turn, found)
                return [Answer(Choice.DECLINE, pointless.advice(found))]
        seconds = settings.deadlines.approval_seconds if approval else settings.deadlines.question_seconds
        admin_only = approval and settings.approvers(settings.projects.get(session.project)) == "admin"
        owner = await self._db.read(questions.owner_of, turn)
        if (long := too_long(subjects)) or (admin_only and not session.in_group and owner not in settings.admins):
            why = notice_types.TooLongToAsk(MAX_SUBJECT_BYTES // 1000) if long else NoticeKind.NO_ADMIN_HERE
            await self._db.write(question_actions.decline_unasked, turn, why)
            return []
        try:
            while True:
                given = [
                    await self._answer(turn, Posing(native_id, part, call_id, subject, seconds, admin_only))
                    for part, subject in enumerate(subjects)
                ]
                if await self._db.write(question_actions.submit, turn, native_id):
                    return given
        except Moot:
            raise LeftUnanswered from None

    async def _subjects(self, asked: AgentQuestion) -> list[Subject]:
        """Leave out an approval that has nothing to show, since nothing is approved unseen."""
        await self._spool.collect()  # The witness also knows since when the turn has been waiting.
        if not asked.subjects or not (subject := asked.subjects[0]).kind.approval:
            return list(asked.subjects)
        witnessed = await self._db.read(witness.command_of, asked.thread_id, asked.call_id)
        text = subject.text or witnessed or ""
        shown = (subject.network or subject.host or subject.paths) if subject.kind is QuestionKind.PERMISSIONS else text
        return [replace(subject, text=text)] if shown else []

    async def _answer(self, turn: Turn, posing: Posing) -> Answer:
        if not (question := await self._db.write(question_actions.pose, turn, posing)):
            raise Moot
        while True:
            changed = self._changed
            if answer := await self._db.read(question_actions.answer_to, turn, question.id):
                return answer
            await changed.wait()


def _is_of_another(asked: AgentQuestion, turn: Turn) -> bool:
    return bool(turn.native_id and asked.native_turn_id and turn.native_id != asked.native_turn_id)
