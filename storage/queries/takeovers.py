"""An admin cannot see another person's direct chat. So work that they take over from one is followed in their own."""

from sqlalchemy.orm import aliased
from sqlmodel import col, select

from storage.db.database import Tx
from storage.queries import questions, requests, sessions, unfinished
from storage.states import QuestionStatus
from storage.tables import Question, Request, Session, Takeover
from storage.values import Origin

_TAKEN = aliased(Request)
# The admin may go on from the request that they took over, with Continue. All those have the same source and owner.
_FROM_DIRECT_CHATS = (
    select(Takeover, Request, Session)
    .join(_TAKEN, col(_TAKEN.id) == Takeover.request_id)
    .join(Request, (col(Request.source_id) == _TAKEN.source_id) & (col(Request.owner) == _TAKEN.owner))
    .join(Session, col(Session.id) == Request.session_id)
    .where(~col(Session.in_group), Session.chat_id != Takeover.chat_id)
    .order_by(col(_TAKEN.entry_id).desc())
)


def moving(tx: Tx, request: Request) -> Takeover | None:
    """Return the takeover in whose chat this request is followed, or None if that is its session's chat."""
    found = tx.first(_FROM_DIRECT_CHATS.where(Request.id == request.id)) if request.parent_id else None
    return found[0] if found else None


def chat_of(tx: Tx, request: Request) -> str:
    """Return the chat that has this request's cards."""
    return (moving(tx, request) or tx.get_one(Session, request.session_id)).chat_id


def unfinished_here(tx: Tx, origin: Origin) -> list[Request]:
    """Return the requests that a command here may mean: those of the open session, and those that were moved here."""
    return unfinished.in_session(tx, sessions.open_at(tx, origin)) + moved_here(tx, origin)


def open_questions_here(tx: Tx, origin: Origin) -> list[Question]:
    """Return the questions that a message here may answer, including those of the requests that were moved here."""
    turns = [turn for request in moved_here(tx, origin) for turn in requests.turns_of(tx, request.id)]
    moved = [question for question in questions.of_turns(tx, turns) if question.status is QuestionStatus.OPEN]
    return questions.open_at(tx, origin) + moved


def moved_here(tx: Tx, origin: Origin) -> list[Request]:
    """Return the requests that are followed here and have not ended, though their sessions are in other chats."""
    if origin.in_group:
        return []
    found = tx.all(_FROM_DIRECT_CHATS.where(Takeover.chat_id == origin.chat_id, Takeover.topic == origin.topic))
    moved, their_sessions = {request.id for _, request, _ in found}, {session.id: session for *_, session in found}
    return [it for session in their_sessions.values() for it in unfinished.in_session(tx, session) if it.id in moved]
