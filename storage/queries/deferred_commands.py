"""These queries read the chat commands that wait for the agent."""

from sqlmodel import col, select

from storage.audit import journal
from storage.db.database import Tx
from storage.db.tx import HERE
from storage.tables import DeferredCommand
from storage.values import Origin

PENDING = col(DeferredCommand.done_at).is_(None)

_PENDING_HERE = select(DeferredCommand.id).where(PENDING, DeferredCommand.host == HERE)


def argument_of(tx: Tx, command: DeferredCommand) -> str:
    return str(journal.content(tx, command.content_id)) if command.content_id else ""


def due_keys(tx: Tx) -> dict[int, float]:
    return dict.fromkeys(tx.all(_PENDING_HERE), 0.0)


def pending(tx: Tx) -> list[DeferredCommand]:
    return tx.all(select(DeferredCommand).where(PENDING))


def pending_on_other_hosts(tx: Tx) -> list[DeferredCommand]:
    return tx.all(select(DeferredCommand).where(PENDING, DeferredCommand.host != tx.host))


def due(tx: Tx, command_id: int) -> DeferredCommand | None:
    command = tx.get_one(DeferredCommand, command_id)
    return command if command.done_at is None else None


def origin_of(command: DeferredCommand) -> Origin:
    return Origin(**command.origin)
