"""These queries read the messages that were refused because their senders had no access."""

from sqlmodel import col, select

from storage.audit.kinds import RecordKind
from storage.db.database import Tx
from storage.reports.lookup import TRANSACTION_SECONDS
from storage.tables import AccessRequest, InboxEntry, Record

_REFUSED = select(Record).where(Record.kind == RecordKind.REFUSED, col(Record.request_id).is_(None))


def newest(tx: Tx, limit: int, before: int | None) -> list[Record]:
    earlier = [] if before is None else [Record.id < before]
    return tx.all(_REFUSED.where(*earlier).order_by(col(Record.id).desc()).limit(limit))


def of_entry(tx: Tx, entry: InboxEntry) -> Record | None:
    if entry.consumed_at is None:
        return None
    then = col(Record.at).between(entry.consumed_at, entry.consumed_at + TRANSACTION_SECONDS)
    refused = tx.all(select(Record).where(then, Record.kind == RecordKind.REFUSED))
    return next((it for it in refused if it.facts["message"] == entry.key), None)


def access_request(tx: Tx, refusal: Record) -> AccessRequest | None:
    """Return the last time that the admins had been asked about this person."""
    asked = select(AccessRequest).where(
        AccessRequest.person == refusal.facts["sender"], AccessRequest.asked_at <= refusal.at
    )
    return tx.first(asked.order_by(col(AccessRequest.id).desc()))
