"""What people have sent, and what may have been missed."""

import time
from typing import Any

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from storage.states import ClickResult, DeferredKind, EntryKind
from storage.tables.columns import host_name, json_object, link, partial, serial, word


class InboxEntry(SQLModel, table=True):
    """Something a person did in a chat. The row stays for good, as the proof against redelivery."""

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
    """For a click, what its toast says."""
    offered: bool = False
    """For a message that came late, whether its button can still be pressed. For an unread one, that it is late."""


class CatchUpRange(SQLModel, table=True):
    """A chat or topic whose messages since some time may not have been delivered."""

    __tablename__ = "gaps"

    chat_id: str = Field(primary_key=True)
    topic: str = Field(primary_key=True)
    in_group: bool
    since: float
    until: float = 0
    attempts: int = 0
    due_at: float | None = None


class DeferredCommand(SQLModel, table=True):
    """A chat command that needs Codex. It is run apart from the inbox, so a Codex that hangs holds up no other."""

    __tablename__ = "errands"
    __table_args__ = (partial("ix_errands_due", "id", where="done_at IS NULL"),)

    id: int = serial()
    kind: DeferredKind = word(DeferredKind)
    host: str = host_name()
    origin: dict[str, Any] = json_object()
    target: int | None = Field(sa_type=sa.BigInteger)
    """The terminal, runtime or session that was meant when the command was read."""
    content_id: int | None = link("contents")
    done_at: float | None = None


class Restore(SQLModel, table=True):
    """Written into a backup, and never into its source. So a store that has one was restored, by whatever means."""

    __tablename__ = "restores"

    backed_up_at: float = Field(primary_key=True)
    restored_at: float | None = None
