"""A catch-up range is the time for which a chat or topic is not yet proven to lack no message."""

import time
from collections.abc import Collection

import sqlalchemy as sa
from sqlmodel import col, select

from storage.db.database import Tx
from storage.queries import requests
from storage.states import NoticeKind
from storage.tables import CatchUpRange, InboxEntry, Notice, Request, Session, Turn

Place = tuple[str, str]
"""A place is a chat and a topic in it. The topic is empty for the chat itself."""

ROUTINE = 100
"""A routine check starts at this count of attempts. So no turn waits for it, and it is not retried."""
BEING_READ = col(CatchUpRange.due_at).is_not(None) & (col(CatchUpRange.attempts) < 4)
"""A chat starts no turn while it is being read, since a /stop or a recall may be among the missed messages."""
NEWEST_ROWS = 500
"""Recent activity is looked for among this many rows, because their times have no index."""

_NO_ACTIVITY = (NoticeKind.REFUSED, NoticeKind.FAULT)
"""Neither a stranger nor a check that keeps failing may cause more checks."""
_SOONEST = select(CatchUpRange.chat_id, CatchUpRange.topic, CatchUpRange.due_at).where(
    col(CatchUpRange.due_at).is_not(None)
)
_NOTICES = select(Notice.chat_id, Notice.topic, Notice.kind, Notice.at).order_by(col(Notice.id).desc())
_ENTRIES = select(InboxEntry.chat_id, InboxEntry.received_at).order_by(col(InboxEntry.id).desc())
_RUNNING = select(Session.chat_id, Session.topic).join(Turn, col(Turn.session_id) == Session.id).where(requests.LIVE)


def due_keys(tx: Tx) -> dict[Place, float]:
    return {(chat_id, topic): due_at or 0 for chat_id, topic, due_at in tx.all(_SOONEST)}


def due(tx: Tx, place: Place) -> CatchUpRange | None:
    found = tx.get(CatchUpRange, place)
    return found if found and found.due_at is not None and found.due_at <= time.time() else None


def every(tx: Tx) -> list[CatchUpRange]:
    return tx.all(select(CatchUpRange))


def is_routine(row: CatchUpRange) -> bool:
    return row.attempts >= ROUTINE


def latest_request_at(tx: Tx) -> float:
    return tx.first(select(sa.func.max(Request.created_at))) or 0


def active_since(tx: Tx, since: float) -> set[Place]:
    """Return the places that have a live turn or a recent notice."""
    recent = tx.all(_NOTICES.limit(NEWEST_ROWS))
    told = {(chat_id, topic) for chat_id, topic, kind, at in recent if at > since and kind not in _NO_ACTIVITY}
    return told | {(chat_id, topic) for chat_id, topic in tx.all(_RUNNING)}


def last_heard(tx: Tx, chats: Collection[str]) -> dict[str, float]:
    """Return when each of these chats last had an inbox entry."""
    return {chat_id: at for chat_id, at in reversed(tx.all(_ENTRIES.limit(NEWEST_ROWS))) if chat_id in chats}
