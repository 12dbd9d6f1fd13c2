"""Putting Codex's approvals and questions to the chat, and giving it the answers.

Codex asks again whenever we re-attach, so each of its requests is simply handled from the start: what was posed or
answered before is found in the rows.
"""

import asyncio
from dataclasses import astuple
from typing import Any

from config.live import LiveConfig
from core.agents.codex.approvals import Asking
from core.agents.errors import LeftUnanswered
from core.questions import actions as question_actions
from core.questions import answers
from core.questions.actions import Moot, Posing
from core.runtime.witness import Spool
from storage.db.database import Database, Topic
from storage.queries import questions, requests, witness
from storage.states import NoticeKind
from storage.tables import Turn
from storage.values import Answer

MAX_SUBJECT_BYTES = 100_000  # nobody can review more in a chat, and nothing is approved unseen


class QuestionWorker:
    def __init__(self, db: Database, config: LiveConfig, spool: Spool) -> None:
        self._db, self._config, self._spool = db, config, spool
        self._changed = asyncio.Event()
        db.listen(Topic.QUESTIONS, self._wake)

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def expire(self, question_id: str) -> None:
        await self._db.write(answers.expire, question_id)

    async def ask(self, runtime_id: int, native_id: str, asking: Asking) -> dict[str, Any]:
        """Returns Codex's response, once there is one."""
        thread_id, call_id = asking.params["threadId"], asking.params["itemId"]
        turn = await self._db.read(requests.live_in_thread, thread_id)
        if not turn or turn.runtime_id != runtime_id or turn.native_id not in (None, asking.params["turnId"]):
            return asking.response([])  # another client's turn, or an earlier turn's script: nobody here owns it
        await self._spool.collect()
        subjects = asking.subjects(await self._db.read(witness.command_of, thread_id, call_id))
        settings, session = await self._config.current(), await self._db.read(questions.session_of, turn)
        seconds = settings.deadlines.approval_seconds if asking.kind.approval else settings.deadlines.question_seconds
        admin_only = asking.kind.approval and settings.approvers(settings.projects.get(session.project)) == "admin"
        owner = await self._db.read(questions.owner_of, turn)
        too_long = len(str([astuple(subject) for subject in subjects]).encode()) > MAX_SUBJECT_BYTES
        if too_long or (admin_only and not session.in_group and owner not in settings.admins):
            why = NoticeKind.TOO_LONG_TO_ASK if too_long else NoticeKind.NO_ADMIN_HERE
            await self._db.write(question_actions.decline_unasked, turn, why, kilobytes=MAX_SUBJECT_BYTES // 1000)
            return asking.response([])
        try:
            while True:
                given = [
                    await self._answer(turn, Posing(native_id, part, call_id, subject, seconds, admin_only))
                    for part, subject in enumerate(subjects)
                ]
                if not given or await self._db.write(question_actions.submit, turn, native_id):
                    return asking.response(given)
        except Moot:
            raise LeftUnanswered from None

    async def _answer(self, turn: Turn, posing: Posing) -> Answer:
        if not (question := await self._db.write(question_actions.pose, turn, posing)):
            raise Moot
        while True:
            changed = self._changed
            if answer := await self._db.read(question_actions.answer_to, turn, question.id):
                return answer
            await changed.wait()
