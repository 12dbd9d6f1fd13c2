"""Queries on the chat commands that wait for the agent."""

from sqlmodel import col, select

from storage.audit import journal
from storage.db.database import Tx
from storage.tables import DeferredCommand
from storage.values import Origin


def argument_of(tx: Tx, errand: DeferredCommand) -> str:
    return str(journal.content(tx, errand.content_id)) if errand.content_id else ""


def due_keys(tx: Tx) -> dict[int, float]:
    return dict.fromkeys(
        tx.all(
            select(DeferredCommand.id).where(col(DeferredCommand.done_at).is_(None), DeferredCommand.host == tx.host)
        ),
        0.0,
    )


def due(tx: Tx, errand_id: int) -> DeferredCommand | None:
    errand = tx.get_one(DeferredCommand, errand_id)
    return errand if errand.done_at is None else None


def origin_of(errand: DeferredCommand) -> Origin:
    return Origin(**errand.origin)
