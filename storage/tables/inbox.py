"""These tables hold what people have sent, and the periods in which messages may have been missed."""

import time
from typing import Any

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from storage.states import ClickResult, DeferredKind, EntryKind
from storage.tables.columns import agent_name, host_name, json_object, link, partial, serial, word


class InboxEntry(SQLModel, table=True):
    """An entry is something that a person did in a chat. The row is never deleted, so a redelivery is recognised."""

    __tablename__ = "inbox"
    __table_args__ = (
        sa.UniqueConstraint("kind", "key"),
        partial("ix_inbox_unread", "chat_id", "id", where="consumed_at IS NULL"),
    )

    id: int = serial()
    kind: EntryKind = word(EntryKind)
    key: str
    chat_id: str
    content_id: int = link("contents")
    received_at: float = Field(default_factory=time.time)
    consumed_at: float | None = None
    response: ClickResult | None = word(ClickResult, default=None)
    """For a click, this decides what its toast says."""
    offered: bool = False
    """For an unread message, this marks it as late. After that, it says whether its button can still be pressed."""


class CatchUpRange(SQLModel, table=True):
    """A row names a chat or topic, and a period in which its messages may not have been delivered."""

    __tablename__ = "gaps"

    chat_id: str = Field(primary_key=True)
    topic: str = Field(primary_key=True)
    in_group: bool
    since: float
    """This is the mark. All earlier messages are known to have been taken in."""
    until: float = 0
    """This is when the period was last due to be read."""
    attempts: int = 0
    due_at: float | None = None


class DeferredCommand(SQLModel, table=True):
    """This chat command needs an agent. It runs outside the inbox worker, so a hung agent blocks no other command."""

    __tablename__ = "errands"
    __table_args__ = (partial("ix_errands_due", "id", where="done_at IS NULL"),)

    id: int = serial()
    kind: DeferredKind = word(DeferredKind)
    host: str = host_name()
    agent: str = agent_name()
    origin: dict[str, Any] = json_object()
    target: int | None = Field(sa_type=sa.BigInteger)
    """This is the terminal, runtime or session that the command referred to when it was read."""
    content_id: int | None = link("contents")
    done_at: float | None = None


class Restore(SQLModel, table=True):
    """This row is written into a backup, never into its source. So any store that has one was restored somehow."""

    __tablename__ = "restores"

    backed_up_at: float = Field(primary_key=True)
    restored_at: float | None = None
