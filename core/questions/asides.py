"""An aside is a question that the agent asks without waiting. Its answer reaches the running turn as a correction."""

import json

import structlog

from core.questions import actions as question_actions
from core.questions.actions import Posing
from core.runtime.manager import RuntimeManager
from core.turns import steering
from storage.db.database import Database, Topic, Tx
from storage.queries import questions
from storage.tables import Question, Turn
from storage.values import Subject

log = structlog.get_logger()

_ANSWER = "This answers a question that you asked in this turn.\n\n{data}"


def pose(tx: Tx, turn: Turn, number: int, call_id: str, subject: Subject) -> None:
    """`number` is the aside's place among those of its turn."""
    question_actions.pose(tx, turn, Posing("aside", number, call_id, subject, seconds=None, admin_only=False))


def pass_on(tx: Tx, question: Question, text: str, sender: str) -> None:
    """The correction has the question's id."""
    data = json.dumps({"question": questions.subject_of(tx, question).text, "answer": text}, ensure_ascii=False)
    steering.add(tx, question.id, sender, tx.get_one(Turn, question.turn_id), _ANSWER.format(data=data))
    tx.wake(Topic.QUESTIONS)


async def deliver(db: Database, runtime: RuntimeManager, question_id: str) -> None:
    await runtime.attach(start=False)  # A correction is sent at most once, so none is claimed without a connection.
    if turn := await steering.send(db, runtime, question_id):
        log.info("answer_delivered", turn=turn.id)
