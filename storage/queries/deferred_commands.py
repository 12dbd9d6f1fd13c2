"""Queries on the chat commands that wait for the agent."""

from sqlmodel import col, select

from storage.audit import journal
from storage.db.database import Tx
from storage.tables import DeferredCommand
from storage.values import Origin


def argument_of(tx: Tx, command: DeferredCommand) -> str:
    return str(journal.content(tx, command.content_id)) if command.content_id else ""


def due_keys(tx: Tx) -> dict[int, float]:
    return dict.fromkeys(
        tx.all(
            select(DeferredCommand.id).where(col(DeferredCommand.done_at).is_(None), DeferredCommand.host == tx.host)
        ),
        0.0,
    )


def due(tx: Tx, command_id: int) -> DeferredCommand | None:
    command = tx.get_one(DeferredCommand, command_id)
    return command if command.done_at is None else None


def origin_of(command: DeferredCommand) -> Origin:
    return Origin(**command.origin)
