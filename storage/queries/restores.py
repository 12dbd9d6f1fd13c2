"""These queries read and update the marks which show that a store was restored from a backup."""

import sqlalchemy as sa
from sqlmodel import col, select

from storage.db.database import Tx
from storage.tables import Restore


def pending(tx: Tx) -> Restore | None:
    """Return the mark of a backup on which the service has not started yet."""
    return tx.first(select(Restore).where(col(Restore.restored_at).is_(None)))


def mark_restored(tx: Tx, at: float) -> None:
    tx.run(sa.update(Restore).values(restored_at=at))


def last_restored_at(tx: Tx) -> float | None:
    return tx.all(select(sa.func.max(Restore.restored_at)))[0]
