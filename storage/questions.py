"""What a turn waits on a person for: posing it, closing it, and handing its answer to Codex once."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter
from sqlmodel import col, select

from core.replies import notify
from storage import notices, requests, witness
from storage.audit import journal
from storage.db.database import Topic, Tx
from storage.db.statements import given, prepared
from storage.states import Choice, Halt, NoticeKind, QuestionKind, QuestionStatus, State
from storage.tables import Question, Request, Session, Turn
from storage.values import Answer, Subject

OPEN = col(Question.status) == QuestionStatus.OPEN
_SUBJECT = TypeAdapter(Subject)

_OF_TURN = prepared(select(Question).where(Question.turn_id == given("turn")).order_by(col(Question.asked_at)))
_EXPIRING = prepared(select(Question.id, Question.expires_at).where(OPEN, col(Question.expires_at).is_not(None)))


@dataclass(frozen=True)
class Posing:
    """One question as Codex asked it, and the terms on which it is put to the chat."""

    native_id: str
    part: int
    call_id: str
    subject: Subject
    seconds: float
    admin_only: bool


def pose(tx: Tx, seen: Turn, posing: Posing) -> Question | None:
    """Put a question to the chat, unless it was put before. None if its turn is over, or is meant to be."""
    if not (turn := requests.still_live(tx, seen)):
        return None
    same = (Question.turn_id == turn.id, Question.native_id == posing.native_id, Question.part == posing.part)
    if question := tx.first(select(Question).where(*same)):
        return question
    request = tx.lock(Request, turn.request_id)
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
            content_id=journal.keep(tx, "asked", request.id, posing.subject, question=key, call=posing.call_id),
            # The turn has been waiting since the call began, also if Carryon was down.
            asked_at=began.at if began and not posing.part else time.time(),
            expires_at=time.time() + posing.seconds,
        )
    )
    if kind is QuestionKind.SECRET:
        question.status, question.closed_at = QuestionStatus.ANSWERED, question.asked_at
        notify.tell(tx, request, NoticeKind.SECRET, turn_id=turn.id)
    else:
        requests.move(tx, request, State.WAITING_INPUT)
        _show(
            tx,
            request,
            question,
            seconds=posing.seconds,
            admin_only=posing.admin_only,
            in_group=session_of(tx, turn).in_group,
        )
        tx.wake(Topic.QUESTIONS, Topic.TURNS)
    return question


def not_asked(tx: Tx, seen: Turn, why: NoticeKind, kilobytes: int) -> None:
    if requests.still_live(tx, seen):
        notify.tell(tx, tx.get_one(Request, seen.request_id), why, turn_id=seen.id, kilobytes=kilobytes)


def close(tx: Tx, question: Question, answer: Answer | None, by: str | None = None) -> None:
    """Give an open question its answer, or make it void."""
    request = request_of(tx, question)
    question.status = QuestionStatus.ANSWERED if answer else QuestionStatus.VOID
    question.closed_at, question.answered_by = time.time(), by
    if answer:
        question.choice = answer.choice
        facts = {"question": question.id, "by": by, "choice": answer.choice}
        question.answer_id = journal.keep(tx, "answered", request.id, answer.text, **facts)
    else:
        journal.record(tx, "question_void", request.id, question=question.id)
    if request.state is State.WAITING_INPUT and not _of_turn(tx, question.turn_id, QuestionStatus.OPEN):
        requests.move(tx, request, State.RUNNING)
    if notify.overtake(tx, card(question)):
        _show(tx, request, question, answer=answer, by=by)
    tx.wake(Topic.QUESTIONS)


def void_all(tx: Tx, turn: Turn) -> None:
    for question in _of_turn(tx, turn.id, *QuestionStatus):
        if question.status is QuestionStatus.OPEN:
            close(tx, question, None)
        tx.wake(Topic.QUESTIONS)  # one that is answered may be waiting to be submitted


def withdraw(tx: Tx, thread_id: str, native_id: str) -> None:
    """Codex has stopped waiting for this request."""
    if turn := requests.live_in_thread(tx, thread_id):
        for question in _of_turn(tx, turn.id, QuestionStatus.OPEN):
            if question.native_id == native_id:
                close(tx, question, None)


def awaited(tx: Tx, turn: Turn) -> bool:
    """Whether the turn stands still at a question whose answer Codex has not been given."""
    return bool(_of_turn(tx, turn.id, QuestionStatus.OPEN, QuestionStatus.ANSWERED))


class Moot(Exception):
    """Codex must not be given an answer to this."""


def answer_to(tx: Tx, seen: Turn, question_id: str) -> Answer | None:
    """None while it has none, and while an interrupt is under way: the answer is then kept for /resume."""
    question, turn = tx.get_one(Question, question_id), tx.get_one(Turn, seen.id)
    if question.status is QuestionStatus.VOID or turn.ended_at is not None:
        raise Moot
    if question.status is QuestionStatus.OPEN or tx.get_one(Request, turn.request_id).stopping_since is not None:
        return None
    return Answer(question.choice, _text_of(tx, question))


def submit(tx: Tx, seen: Turn, native_id: str) -> bool:
    """Commit the intent to answer Codex's request. False if the turn has ended, or is being interrupted."""
    turn = requests.still_live(tx, seen)
    if not turn or tx.lock(Request, turn.request_id).stopping_since is not None:
        return False
    for question in _of_turn(tx, turn.id, QuestionStatus.ANSWERED):
        if question.native_id == native_id:
            question.status = QuestionStatus.SUBMITTED
            journal.record(tx, "answer_submitted", turn.request_id, question=question.id)
    return True


def agenda(tx: Tx) -> dict[str, float]:
    """When each open question runs out of time."""
    return dict(tx.all(_EXPIRING))


def seconds_waited(tx: Tx, turn: Turn) -> float:
    """How long the turn has stood at questions. Time in which several were open counts once."""
    waited = until = 0.0
    for question in _of_turn(tx, turn.id, *QuestionStatus):
        end = question.closed_at or time.time()
        waited, until = waited + max(end - max(question.asked_at, until), 0), max(until, end)
    return waited


def kept_answers(tx: Tx, turns: Sequence[Turn]) -> list[tuple[str, str | None]]:
    asked = (question for question in of_turns(tx, turns) if question.kind is QuestionKind.INPUT)
    return [(subject_of(tx, question).text, _text_of(tx, question)) for question in asked]


def declined_calls(tx: Tx, turns: Sequence[Turn]) -> tuple[str, ...]:
    """Calls that cannot have run: each needed an approval, and had none."""
    asked = of_turns(tx, turns)
    declined = {question.call_id for question in asked if question.choice is Choice.DECLINE}
    return tuple(sorted(declined - {question.call_id for question in asked if question.choice is not Choice.DECLINE}))


def of_turns(tx: Tx, turns: Sequence[Turn]) -> list[Question]:
    return [question for turn in turns for question in tx.all(_OF_TURN, turn=turn.id)]


def subject_of(tx: Tx, question: Question) -> Subject:
    kept = journal.content(tx, question.content_id)
    return Subject(question.kind, requests.ERASED.text) if kept is None else _SUBJECT.validate_python(kept)


def session_of(tx: Tx, turn: Turn) -> Session:
    return tx.get_one(Session, turn.session_id)


def owner_of(tx: Tx, turn: Turn) -> str:
    return tx.get_one(Request, turn.request_id).owner


def request_of(tx: Tx, question: Question) -> Request:
    return tx.lock(Request, tx.get_one(Turn, question.turn_id).request_id)


def card(question: Question) -> str:
    return f"question/{question.id}"


def shown_by(tx: Tx, message_id: str) -> Question | None:
    return on_card(tx, notices.card_of(tx, message_id) or "")


def on_card(tx: Tx, card: str) -> Question | None:
    kind, _, key = card.partition("/")
    return tx.get(Question, key) if kind == "question" else None


def _of_turn(tx: Tx, turn_id: str, *statuses: QuestionStatus) -> list[Question]:
    return [question for question in tx.all(_OF_TURN, turn=turn_id) if question.status in statuses]


def _text_of(tx: Tx, question: Question) -> str | None:
    return None if question.answer_id is None else journal.content(tx, question.answer_id)


def _show(tx: Tx, request: Request, question: Question, **params: Any) -> None:
    params |= {"id": question.id, "status": question.status, "owner": request.owner}
    params |= {"subject": subject_of(tx, question)}
    notify.tell(tx, request, NoticeKind.QUESTION, turn_id=question.turn_id, card=card(question), **params)
