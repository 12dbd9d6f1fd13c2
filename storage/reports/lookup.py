"""From any id that an auditor may have in hand to the requests that it concerns."""

from sqlmodel import col, select

from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.queries import inbox
from storage.tables import Notice, Record, Reply, Request, Steer, Turn

ORDERS = (RecordKind.STOP_ASKED, RecordKind.PAUSE_ASKED, RecordKind.RESUMED)
"""The records whose `by` is the message that ordered them."""
TRANSACTION_SECONDS = 60


def requests_of(tx: Tx, key: str) -> list[Request]:
    """Oldest first. Only a command, or our response to it, can concern several."""
    ids = _named_by(tx, key) or _shown_in(tx, key) or _ordered_by(tx, key)
    return tx.all(select(Request).where(col(Request.id).in_(ids)).order_by(col(Request.created_at)))


def _named_by(tx: Tx, key: str) -> set[str]:
    """A request, a turn by our id or by Codex's, or a /steer."""
    if tx.get(Request, key):
        return {key}
    turn_id = steer.turn_id if (steer := tx.get(Steer, key)) else key
    return set(tx.all(select(Turn.request_id).where((col(Turn.id) == turn_id) | (col(Turn.native_id) == key))))


def _shown_in(tx: Tx, message_id: str) -> set[str]:
    """A message of ours. One that only acknowledges a command concerns whatever that command does."""
    if not (notice := tx.first(select(Notice).join(Reply).where(Reply.message_id == message_id))):
        return set()
    if notice.request_id:
        return {notice.request_id}
    return _named_by(tx, notice.reply_to) or _ordered_by(tx, notice.reply_to)


def _ordered_by(tx: Tx, message_id: str) -> set[str]:
    """A command. What it did at once was recorded as it was read, and what came of it later was told in reply."""
    if not (entry := inbox.message(tx, message_id)) or entry.consumed_at is None:
        return set()
    then = col(Record.at).between(entry.consumed_at, entry.consumed_at + TRANSACTION_SECONDS)
    orders = tx.all(select(Record).where(then, col(Record.kind).in_(ORDERS)))
    done = [record.request_id for record in orders if record.facts["by"] == message_id]
    told = tx.all(select(Notice.request_id).where(Notice.reply_to == message_id))
    return {key for key in (*done, *told) if key}
