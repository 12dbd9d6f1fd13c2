"""This table holds the runs, which are the requests that nobody typed."""

import time

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from storage.states import RunFailure, RunKind
from storage.tables.columns import link, partial, word


class Run(SQLModel, table=True):
    """A run is committed before it has a message or a request. The row is never deleted, so its key counts for good."""

    __tablename__ = "runs"
    __table_args__ = (
        sa.UniqueConstraint("kind", "name", "key_sha256"),
        sa.Index("ix_runs_order", "kind", "name", "ordered_at"),
        partial("ix_runs_starting", "id", where="session_id IS NULL AND failure IS NULL"),
    )

    id: str = Field(primary_key=True)
    kind: RunKind = word(RunKind)
    name: str
    """This names the trigger or schedule. It is empty for a script."""
    key_sha256: str | None
    project: str
    chat_id: str
    in_group: bool
    owner: str
    is_goal: bool
    content_id: int = link("contents")
    ordered_at: float = Field(default_factory=time.time)
    message_id: str | None = Field(default=None, unique=True)
    """This message announces the run. It is the `source_id` of the run's request, and of those that continue it."""
    topic: str | None = None
    """Where Lark allows no topic, this is the message's id, and stands for the replies to that message."""
    session_id: int | None = link("sessions", default=None, index=True)
    """This is set when the run becomes a request."""
    failure: RunFailure | None = word(RunFailure, default=None)
    """This is set if it never will."""

    @property
    def is_starting(self) -> bool:
        return self.session_id is None and self.failure is None
