"""These queries say which of a group's messages a session has seen."""

from dataclasses import replace

from pydantic import TypeAdapter
from sqlmodel import col, select

from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import requests
from storage.states import DiscussionGap, Failure, TurnStatus
from storage.tables import Record, Request, Session, StoredDiscussion, Turn
from storage.values import Discussion, Position

RECENT_REQUESTS = 20

_DISCUSSION = TypeAdapter(Discussion)
# A turn that the provider refused is sent again, and one that was interrupted at once may have left no input.
_TAKEN_IN = (
    col(Turn.native_id).is_not(None)
    & ~col(Turn.refused)
    & (col(Turn.status).in_([TurnStatus.COMPLETED, TurnStatus.FAILED]) | (col(Turn.output_tokens) > 0))
)
_NEWEST_FIRST = (col(Request.sent_at).desc(), col(Request.entry_id).desc())


def of_request(tx: Tx, request_id: str) -> Discussion | None:
    """Return what was passed on with the request's first turn, or None if nothing was looked for."""
    if not (stored := tx.get(StoredDiscussion, request_id)):
        return None
    content = journal.content(tx, stored.content_id)
    return replace(_DISCUSSION.validate_python(content or {}), gap=stored.gap, erased=content is None)


def seen_until(tx: Tx, session_id: int) -> Position | None:
    """Return the newest message up to which the session has been given the group's talk."""
    brought = select(Request).join(StoredDiscussion).join(Turn, col(Turn.request_id) == Request.id)
    brought = brought.where(Request.session_id == session_id, col(StoredDiscussion.gap).is_(None), _TAKEN_IN)
    # A joined request may end after one that began later.
    ends = [end_of(tx, request) for request in tx.all(brought.order_by(*_NEWEST_FIRST).limit(RECENT_REQUESTS))]
    return max(ends, key=lambda end: end.sent_at, default=None)


def end_of(tx: Tx, request: Request) -> Position:
    """Return the place of the request's last message. It has several if they were joined."""
    if joined := requests.content_of(tx, request).joined:
        return Position(joined[-1].id, joined[-1].sent_at)
    return Position(request.source_id, request.sent_at)


def was_seen(tx: Tx, request_id: str) -> bool:
    return tx.exists(select(Turn.id).where(Turn.request_id == request_id, _TAKEN_IN))


def last_gap(tx: Tx, chat_id: str) -> DiscussionGap | None:
    """Return why the latest attempt to read this chat failed, or None if it did not."""
    in_chat = select(StoredDiscussion).join(Request).join(Session).where(Session.chat_id == chat_id)
    latest = tx.first(in_chat.order_by(col(StoredDiscussion.content_id).desc()))
    return latest.gap if latest else None


def image_was_refused(tx: Tx, chat_id: str) -> bool:
    """Return whether the model's provider has refused an image in one of this chat's latest requests."""
    in_chat = select(Request.id).join(Session).where(Session.chat_id == chat_id)
    latest = tx.all(in_chat.order_by(col(Request.entry_id).desc()).limit(RECENT_REQUESTS))
    endings = select(Record).where(col(Record.request_id).in_(latest), Record.kind == RecordKind.TURN_ENDED)
    return any(ending.facts.get("failure") == Failure.IMAGE_REFUSED for ending in tx.all(endings))
