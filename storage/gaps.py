"""Spans of time in which Carryon was not listening. Each is kept for a chat or topic until that has been read."""

import time

from sqlmodel import col, select

from storage import work
from storage.db.database import Topic, Tx
from storage.db.statements import prepared
from storage.tables import CatchUpRange, Request, Session

ACTIVE_DAYS = 14
"""Every chat costs an API call after every restart, so those that have long been quiet are left out."""
OVERLAP_SECONDS = 300
"""A gap is opened this much early, which is more than any mark's lag and the difference to Lark's clock."""
BEING_READ = col(CatchUpRange.due_at).is_not(None) & (col(CatchUpRange.attempts) < 4)
"""Until then the chat starts no turn, since a /stop or a recall may be among what was missed."""

_AGENDA = prepared(
    select(CatchUpRange.chat_id, CatchUpRange.topic, CatchUpRange.due_at).where(col(CatchUpRange.due_at).is_not(None))
)


def open_all(tx: Tx, last_heard: float) -> None:
    since = last_heard - OVERLAP_SECONDS
    active = select(Session.chat_id, Session.topic, Session.in_group).join(Request)
    active = active.where(col(Request.created_at) > since - ACTIVE_DAYS * 86400)
    forked = select(Session.chat_id, Session.topic, Session.in_group).where(col(Session.forked_from).is_not(None))
    forked = forked.where(col(Session.opened_at) > since - ACTIVE_DAYS * 86400)
    for chat_id, topic, in_group in {*tx.all(active.distinct()), *tx.all(forked)}:
        for place in {topic, ""}:
            open_one(tx, chat_id, place, in_group, since)


def open_one(tx: Tx, chat_id: str, topic: str, in_group: bool, since: float) -> None:
    gap = tx.get(CatchUpRange, (chat_id, topic)) or tx.insert(
        CatchUpRange(chat_id=chat_id, topic=topic, in_group=in_group, since=since)
    )
    gap.since, gap.until, gap.attempts, gap.due_at = min(gap.since, since), time.time(), 0, 0
    tx.wake(Topic.GAPS)


def agenda(tx: Tx) -> dict[tuple[str, str], float]:
    return {(chat_id, topic): due_at or 0 for chat_id, topic, due_at in tx.all(_AGENDA)}


def due(tx: Tx, place: tuple[str, str]) -> CatchUpRange | None:
    gap = tx.get(CatchUpRange, place)
    return gap if gap and gap.due_at is not None and gap.due_at <= time.time() else None


def settle(tx: Tx, seen: CatchUpRange, done: bool, again_at: float | None = None) -> None:
    """One that is not done, and has no time to be tried again, waits for the next restart or reconnect."""
    if not (gap := tx.get(CatchUpRange, (seen.chat_id, seen.topic))) or gap.until != seen.until:  # it was widened since
        return
    if done:
        tx.delete(gap)
    else:
        gap.attempts, gap.due_at = gap.attempts + 1, again_at
    work.nudge_chat(tx, seen.chat_id)
    tx.wake(Topic.TURNS)
