"""These queries say what each of the bot's messages should now show in its chat."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy.orm import aliased
from sqlmodel import col, select

from storage.audit import journal
from storage.db.database import Tx
from storage.states import Verdict
from storage.tables import Notice, Reply

PAGE = 200


@dataclass(frozen=True)
class Shown:
    reply: Reply
    notice: Notice
    read_back: Any
    """This is None if the message was not read back, or if that content has been erased."""
    sent: Any
    """This is None if the content has been erased."""
    updates: list[Any]
    """These are later versions of the card. Lark may have applied one without confirming it yet."""


def messages(tx: Tx, since: float, after: int) -> list[tuple[int, str]]:
    """Return a page of the messages that were in their chat when last seen, each with its newest reply's id."""
    later = aliased(Reply)
    replaced = select(later.id).where(later.message_id == Reply.message_id, later.id > Reply.id).exists()
    there = col(Reply.message_id).is_not(None) & col(Reply.verdict).is_distinct_from(Verdict.MISSING)
    page = select(Reply.id, Reply.message_id).join(Notice).where(Reply.id > after, there, ~replaced, Notice.at >= since)
    return [(key, str(message_id)) for key, message_id in tx.all(page.order_by(col(Reply.id)).limit(PAGE))]


def since_reply(tx: Tx, reply_id: int) -> Shown:
    """Return the expected content. Call this after fetching the message, so that `updates` has any sent meanwhile."""
    reply = tx.get_one(Reply, reply_id)
    notice = tx.get_one(Notice, reply.notice_id)
    later = select(Reply.content_id).join(Notice).where(Notice.card == notice.card, Notice.id > notice.id)
    return Shown(
        reply,
        notice,
        journal.content(tx, reply.readback_id) if reply.readback_id else None,
        journal.content(tx, reply.content_id),
        [journal.content(tx, content_id) for content_id in tx.all(later)] if notice.card else [],
    )
