"""The inbox holds all that people do in a chat, in the order in which it was committed."""

import time
from dataclasses import dataclass
from typing import Any, Self

from pydantic_core import to_json
from sqlalchemy import bindparam
from sqlalchemy.orm import aliased
from sqlmodel import col, select

from storage.audit import journal
from storage.audit.kinds import RecordKind
from storage.db.database import Topic, Tx
from storage.states import ClickResult, EntryKind
from storage.tables import InboxEntry, Request, Run, Session

PAGE = 200
LATEST = 10
RECENT = 2000
UNREAD = col(InboxEntry.consumed_at).is_(None)

_STORED = select(InboxEntry.id).where(InboxEntry.kind == bindparam("kind"), InboxEntry.key == bindparam("key"))
_KNOWN = select(InboxEntry.kind, InboxEntry.key).where(
    col(InboxEntry.kind).in_(EntryKind), col(InboxEntry.key).in_(bindparam("keys"))
)
_CHATS = select(InboxEntry.chat_id).where(UNREAD).distinct()
_OLDEST = select(InboxEntry).where(UNREAD, InboxEntry.chat_id == bindparam("chat")).order_by(col(InboxEntry.id))


@dataclass(frozen=True)
class Arrival:
    kind: EntryKind
    key: str
    chat_id: str
    body: str

    @classmethod
    def of(cls, kind: EntryKind, key: str, chat_id: str, content: object) -> Self:
        """Raise ValueError for content that cannot be stored, so that it does not fail the rest of its batch."""
        return cls(kind, key, chat_id, to_json(content).decode())


def receive(tx: Tx, arrivals: list[Arrival]) -> None:
    """Store the arrivals that have never been stored before."""
    known = set(tx.all(_KNOWN, keys=[it.key for it in arrivals]))
    if new := [it for name, it in {(it.kind, it.key): it for it in arrivals}.items() if name not in known]:
        bodies = [(it.body, {"entry": it.kind, "key": it.key, "chat": it.chat_id}) for it in new]
        fresh = {"received_at": time.time(), "offered": False}
        rows = [
            {"kind": it.kind, "key": it.key, "chat_id": it.chat_id, "content_id": content_id} | fresh
            for it, content_id in zip(new, journal.keep_all(tx, RecordKind.RECEIVED, None, bodies), strict=True)
        ]
        tx.insert_all(InboxEntry, rows)
        tx.wake(Topic.INBOX)


def has(tx: Tx, kind: EntryKind, key: str) -> bool:
    return tx.exists(_STORED, kind=kind, key=key)


def is_source(tx: Tx, message_id: str) -> bool:
    """Say whether this is a stored message or the card of a run, whose recall therefore matters."""
    return has(tx, EntryKind.MESSAGE, message_id) or tx.exists(select(Run.id).where(Run.message_id == message_id))


def lacking(tx: Tx, message_ids: list[str]) -> list[str]:
    """Return those of these messages that were never stored."""
    known = set(tx.all(_KNOWN, keys=message_ids)) if message_ids else set()
    return [key for key in message_ids if (EntryKind.MESSAGE, key) not in known]


def message(tx: Tx, message_id: str) -> InboxEntry | None:
    return tx.first(select(InboxEntry).where(InboxEntry.kind == EntryKind.MESSAGE, InboxEntry.key == message_id))


def due_keys(tx: Tx) -> dict[str, float]:
    """Return the chats that have unread entries."""
    return dict.fromkeys(tx.all(_CHATS), 0.0)


def first_unread(tx: Tx, chat_id: str) -> InboxEntry | None:
    return tx.first(_OLDEST, chat=chat_id)


def oldest(tx: Tx, chat_id: str) -> tuple[InboxEntry, Any] | None:
    entry = first_unread(tx, chat_id)
    return (entry, journal.content(tx, entry.content_id)) if entry else None


def unread_after(tx: Tx, chat_id: str, after: int) -> list[tuple[InboxEntry, Any]]:
    """Return one page of the chat's unread entries, oldest first."""
    page = tx.all(_OLDEST.where(InboxEntry.id > after).limit(PAGE), chat=chat_id)
    return [(entry, journal.content(tx, entry.content_id)) for entry in page]


def unread_before(tx: Tx, entry: InboxEntry) -> list[InboxEntry]:
    """Return the unread entries that came before this one in its chat, oldest first."""
    return tx.all(_OLDEST.where(InboxEntry.id < entry.id), chat=entry.chat_id)


def unread_clicks(tx: Tx) -> list[int]:
    return tx.all(select(InboxEntry.id).where(UNREAD, InboxEntry.kind == EntryKind.CLICK))


def recent_clicks(tx: Tx, chat_id: str | None, since: float) -> list[tuple[InboxEntry, Any]]:
    """Return one chat's clicks since then, or all. Only the newest entries are searched: no index has their time."""
    newest = select(InboxEntry).order_by(col(InboxEntry.id).desc()).limit(RECENT).subquery()
    entry = aliased(InboxEntry, newest)
    clicks = select(entry).where(entry.kind == EntryKind.CLICK, entry.received_at > since)
    clicks = clicks.where(entry.chat_id == chat_id) if chat_id else clicks
    return [(click, journal.content(tx, click.content_id)) for click in tx.all(clicks)]


def latest_asking(tx: Tx, chat_id: str) -> list[Any]:
    """Return the messages from which the chat's latest requests were made."""
    made = select(InboxEntry.content_id).join(Request).join(Session).where(Session.chat_id == chat_id)
    made = made.where(InboxEntry.kind == EntryKind.MESSAGE).order_by(col(Request.entry_id).desc()).limit(LATEST)
    return [journal.content(tx, content_id) for content_id in tx.all(made)]


def response_to(tx: Tx, click: str) -> ClickResult | None:
    return tx.all(select(InboxEntry).where(InboxEntry.kind == EntryKind.CLICK, InboxEntry.key == click))[0].response
