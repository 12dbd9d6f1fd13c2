"""A catch-up range is a time in which Carryon was not listening. It is kept until its chat or topic has been read."""

import time

from sqlmodel import col, select

from storage.db.database import Tx
from storage.tables import CatchUpRange

BEING_READ = col(CatchUpRange.due_at).is_not(None) & (col(CatchUpRange.attempts) < 4)
"""A chat starts no turn while it is being read, since a /stop or a recall may be among the missed messages."""

_SOONEST = select(CatchUpRange.chat_id, CatchUpRange.topic, CatchUpRange.due_at).where(
    col(CatchUpRange.due_at).is_not(None)
)


def due_keys(tx: Tx) -> dict[tuple[str, str], float]:
    return {(chat_id, topic): due_at or 0 for chat_id, topic, due_at in tx.all(_SOONEST)}


def due(tx: Tx, place: tuple[str, str]) -> CatchUpRange | None:
    found = tx.get(CatchUpRange, place)
    return found if found and found.due_at is not None and found.due_at <= time.time() else None
