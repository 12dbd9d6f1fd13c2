"""These queries read the approvals and questions that a turn has put to a person."""

import time
from collections.abc import Sequence

from pydantic import TypeAdapter
from sqlalchemy import bindparam
from sqlmodel import col, select

from storage.audit import journal
from storage.db.database import Tx
from storage.db.tx import HERE
from storage.queries import notices, requests, sessions
from storage.states import Choice, QuestionKind, QuestionStatus, SteerStatus
from storage.tables import Question, Request, Runtime, Session, Steer, Turn
from storage.values import Origin, Subject

OPEN = col(Question.status) == QuestionStatus.OPEN
_SUBJECT = TypeAdapter(Subject)

_OF_TURN = select(Question).where(Question.turn_id == bindparam("turn")).order_by(col(Question.asked_at))
_IN_LIVE_TURNS = select(Question).join(Turn).join(Session).where(sessions.AT_PLACE, requests.LIVE)
_OPEN_IN_LIVE_TURNS = _IN_LIVE_TURNS.where(OPEN)
_UNDELIVERED = (
    select(Steer.id)
    .join(Question, col(Question.id) == Steer.id)
    .join(Turn, col(Turn.id) == Steer.turn_id)
    .join(Runtime)
    .where(requests.LIVE, Runtime.host == HERE, Steer.status == SteerStatus.ASKED)
)
_EXPIRING = select(Question.id, Question.expires_at).where(OPEN, col(Question.expires_at).is_not(None))


def awaited(tx: Tx, turn: Turn) -> bool:
    """Return whether the turn is waiting at a question whose answer the agent has not been given."""
    return bool(blocking(tx, turn.id, QuestionStatus.OPEN, QuestionStatus.ANSWERED))


def blocking(tx: Tx, turn_id: str, *statuses: QuestionStatus) -> list[Question]:
    return [question for question in of_turn(tx, turn_id, *statuses) if question.kind is not QuestionKind.ASIDE]


def undelivered(tx: Tx) -> dict[str, float]:
    """Return the asides whose answers this host has yet to send to their turns."""
    return dict.fromkeys(tx.all(_UNDELIVERED), 0.0)


def due_keys(tx: Tx) -> dict[str, float]:
    """Return the time at which each open question expires. Any host may expire one, even if its own host is away."""
    return dict(tx.all(_EXPIRING))


def seconds_waited(tx: Tx, turn: Turn) -> float:
    """Return how long the turn has waited at questions. Time in which several were open counts once."""
    waited = until = 0.0
    for question in blocking(tx, turn.id, *QuestionStatus):
        end = question.closed_at or time.time()
        waited, until = waited + max(end - max(question.asked_at, until), 0), max(until, end)
    return waited


def kept_answers(tx: Tx, turns: Sequence[Turn]) -> list[tuple[str, str | None]]:
    asked = (it for it in of_turns(tx, turns) if it.kind in (QuestionKind.INPUT, QuestionKind.ASIDE))
    return [(subject_of(tx, question).text, answer_text(tx, question)) for question in asked]


def find(tx: Tx, turn_id: str, native_id: str, part: int) -> Question | None:
    same = (Question.turn_id == turn_id, Question.native_id == native_id, Question.part == part)
    return tx.first(select(Question).where(*same))


def open_at(tx: Tx, origin: Origin) -> list[Question]:
    return tx.all(_OPEN_IN_LIVE_TURNS, chat=origin.chat_id, topic=origin.topic)


def any_asked_at(tx: Tx, origin: Origin) -> bool:
    """Return whether a live turn in this chat or topic has asked anything, be it open or closed."""
    return tx.exists(_IN_LIVE_TURNS, chat=origin.chat_id, topic=origin.topic)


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
    return tx.get_one(Request, tx.get_one(Turn, question.turn_id).request_id)


def card(question: Question) -> str:
    return f"question/{question.id}"


def shown_by(tx: Tx, message_id: str) -> Question | None:
    return on_card(tx, notices.card_of(tx, message_id) or "")


def on_card(tx: Tx, card: str) -> Question | None:
    kind, _, key = card.partition("/")
    return tx.get(Question, key) if kind == "question" else None


def of_turn(tx: Tx, turn_id: str, *statuses: QuestionStatus) -> list[Question]:
    return [question for question in tx.all(_OF_TURN, turn=turn_id) if question.status in statuses]


def answer_text(tx: Tx, question: Question) -> str | None:
    return None if question.answer_id is None else journal.content(tx, question.answer_id)


def paths_opened(tx: Tx, session_id: int, runtime_id: int) -> bool:
    """Say whether a path was made writable for the whole session, on this runtime. An erased approval counts too."""
    given = select(Question).join(Turn).where(Turn.session_id == session_id, Turn.runtime_id == runtime_id)
    lasting = given.where(Question.kind == QuestionKind.PERMISSIONS, Question.choice == Choice.ALLOW_FOR_SESSION)
    subjects = (journal.content(tx, question.content_id) for question in tx.all(lasting))
    return any(not subject or any(access == "write" for access, _ in subject["paths"]) for subject in subjects)
