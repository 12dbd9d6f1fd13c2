"""The inbox: all that people do in a chat, in the order in which it was committed."""

import time
from collections.abc import Callable
from typing import Any

from sqlmodel import col, select

from storage import journal, work
from storage.database import Topic, Tx
from storage.states import EntryKind, Response
from storage.tables import Entry
from storage.tx import given

UNREAD = col(Entry.consumed_at).is_(None)

_STORED = select(Entry.id).where(Entry.kind == given("kind"), Entry.key == given("key"))
_CHATS = select(Entry.chat_id).where(UNREAD).distinct()
_OLDEST = select(Entry).where(UNREAD, Entry.chat_id == given("chat")).order_by(col(Entry.id)).limit(1)


def receive(tx: Tx, kind: EntryKind, key: str, chat_id: str, content: object) -> None:
    """Store an entry, unless it has ever been stored before."""
    if has(tx, kind, key):
        return
    content_id = journal.keep(tx, "received", None, content, entry=kind, key=key, chat=chat_id)
    tx.put(Entry, kind=kind, key=key, chat_id=chat_id, content_id=content_id)
    tx.wake(Topic.INBOX)


def has(tx: Tx, kind: EntryKind, key: str) -> bool:
    return tx.has(_STORED, kind=kind, key=key)


def agenda(tx: Tx) -> dict[str, float]:
    """The chats that have unread entries."""
    return dict.fromkeys(tx.values(_CHATS).scalars(), 0.0)


def oldest(tx: Tx, chat_id: str) -> tuple[Entry, Any] | None:
    entry = tx.row(_OLDEST, chat=chat_id)
    return (entry, journal.content(tx, entry.content_id)) if entry else None


def consume(tx: Tx, entry_id: int, effect: Callable[[Tx], Response | None] | None) -> None:
    """Mark an entry as read and apply its effect: both, once, or neither."""
    entry = tx.lock(Entry, entry_id)
    if entry.consumed_at is not None:
        return
    entry.consumed_at = time.time()
    if effect:
        entry.response = effect(tx)
    work.nudge_chat(tx, entry.chat_id)


def response_to(tx: Tx, click: str) -> Response | None:
    return tx.exec(select(Entry).where(Entry.kind == EntryKind.CLICK, Entry.key == click)).one().response
