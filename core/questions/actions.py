"""These transactions put a question to the chat, close it, and hand its answer to the agent once."""

import secrets
import time
from dataclasses import dataclass, replace

from core.replies import notify
from storage import notice_types
from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Topic, Tx
from storage.notice_types import NoticeBody
from storage.queries import people, questions, requests, witness
from storage.states import Halt, NoticeKind, QuestionKind, QuestionStatus, State
from storage.tables import Question, Request, Turn
from storage.values import Answer, Subject


@dataclass(frozen=True)
class Posing:
    """This holds one question as the agent asked it, and the terms on which it is put to the chat."""

    native_id: str
    part: int
    call_id: str
    subject: Subject
    seconds: float | None
    """It is None for a question that stays open until its turn ends."""
    admin_only: bool


def pose(tx: Tx, seen: Turn, posing: Posing) -> Question | None:
    """Put a question to the chat, unless it was put before. Return None if its turn is over, or is meant to be."""
    if not (turn := requests.still_live(tx, seen)):
        return None
    if question := questions.find(tx, turn.id, posing.native_id, posing.part):
        return question
    request = tx.get_one(Request, turn.request_id)
    if request.halt is Halt.STOP or request.state is State.INTERRUPTION_UNCONFIRMED:
        return None
    key, kind = secrets.token_hex(16), posing.subject.kind
    began = witness.beginning(tx, turn.thread_id, posing.call_id)
    question = tx.insert(
        Question(
            id=key,
            turn_id=turn.id,
            native_id=posing.native_id,
            part=posing.part,
            call_id=posing.call_id,
            kind=kind,
            content_id=journal.keep(
                tx, RecordKind.ASKED, request.id, posing.subject, question=key, call=posing.call_id
            ),
            # The turn has been waiting since the call began, even if Carryon was down.
            asked_at=began.at if began and not posing.part else time.time(),
            expires_at=None if posing.seconds is None else time.time() + posing.seconds,
        )
    )
    if kind is QuestionKind.SECRET:
        question.status, question.closed_at = QuestionStatus.ANSWERED, question.asked_at
        notify.tell(tx, request, NoticeKind.SECRET, turn_id=turn.id)
    else:
        if kind is not QuestionKind.ASIDE:
            requests.move(tx, request, State.WAITING_INPUT)
        in_group = questions.session_of(tx, turn).in_group
        body = replace(
            _notice(tx, request, question), seconds=posing.seconds or 0, admin_only=posing.admin_only, in_group=in_group
        )
        notify.tell(tx, request, body, turn_id=turn.id, card=questions.card(question))
        tx.wake(Topic.QUESTIONS, Topic.TURNS)
    return question


def decline_unasked(tx: Tx, seen: Turn, why: NoticeBody) -> None:
    if requests.still_live(tx, seen):
        notify.tell(tx, tx.get_one(Request, seen.request_id), why, turn_id=seen.id)


def close(tx: Tx, question: Question, answer: Answer | None, by: str | None = None) -> None:
    """Give an open question its answer, or make it void."""
    request = questions.request_of(tx, question)
    question.status = QuestionStatus.ANSWERED if answer else QuestionStatus.VOID
    question.closed_at, question.answered_by = time.time(), by
    if answer:
        question.choice = answer.choice
        facts = {"question": question.id, "by": by, "choice": answer.choice}
        question.answer_id = journal.keep(tx, RecordKind.ANSWERED, request.id, answer.text, **facts)
    else:
        journal.record(tx, RecordKind.QUESTION_VOID, request.id, question=question.id)
    if request.state is State.WAITING_INPUT and not questions.blocking(tx, question.turn_id, QuestionStatus.OPEN):
        requests.move(tx, request, State.RUNNING)
    # An aside is shown even if its turn has ended first, since the answer may rest on a guess about it.
    if notify.overtake(tx, questions.card(question)) or question.kind is QuestionKind.ASIDE:
        body = replace(_notice(tx, request, question), answer=answer, by=by, by_name=by and people.name_of(tx, by))
        notify.tell(tx, request, body, turn_id=question.turn_id, card=questions.card(question))
    tx.wake(Topic.QUESTIONS)


def void_all(tx: Tx, turn: Turn) -> None:
    for question in questions.of_turn(tx, turn.id, *QuestionStatus):
        if question.status is QuestionStatus.OPEN:
            close(tx, question, None)
        tx.wake(Topic.QUESTIONS)  # An answered question may be waiting to be submitted.


def withdraw(tx: Tx, thread_id: str, native_id: str) -> None:
    """Make these questions void, because the agent has stopped waiting for them."""
    if turn := requests.live_in_thread(tx, thread_id):
        for question in questions.of_turn(tx, turn.id, QuestionStatus.OPEN):
            if question.native_id == native_id:
                close(tx, question, None)


class Moot(Exception):
    """The agent must not be given an answer to this question."""


def answer_to(tx: Tx, seen: Turn, question_id: str) -> Answer | None:
    """Return the answer, or None while there is none. During an interrupt it is withheld, and kept for /resume."""
    question, turn = tx.get_one(Question, question_id), tx.get_one(Turn, seen.id)
    if question.status is QuestionStatus.VOID or turn.ended_at is not None:
        raise Moot
    if question.status is QuestionStatus.OPEN or tx.get_one(Request, turn.request_id).stopping_since is not None:
        return None
    return Answer(question.choice, questions.answer_text(tx, question))


def submit(tx: Tx, seen: Turn, native_id: str) -> bool:
    """Commit the intent to answer the agent. Return False if the turn has ended, or is being interrupted."""
    turn = requests.still_live(tx, seen)
    if not turn or tx.get_one(Request, turn.request_id).stopping_since is not None:
        return False
    for question in questions.of_turn(tx, turn.id, QuestionStatus.ANSWERED):
        if question.native_id == native_id:
            question.status = QuestionStatus.SUBMITTED
            journal.record(tx, RecordKind.ANSWER_SUBMITTED, turn.request_id, question=question.id)
    return True


def _notice(tx: Tx, request: Request, question: Question) -> notice_types.Question:
    return notice_types.Question(question.id, question.status, request.owner, questions.subject_of(tx, question))
