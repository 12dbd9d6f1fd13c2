"""Forks of a thread, and the plans and reviews that they convert."""

import time

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from storage.states import ForkOutcome, Purpose
from storage.tables.columns import link, partial, word


class Fork(SQLModel, table=True):
    """The receipt for one `thread/fork`. Until it is released, neither its source nor its branch starts a turn."""

    __tablename__ = "forks"
    __table_args__ = (partial("ix_forks_open", "session_id", where="released_at IS NULL"),)

    id: str = Field(primary_key=True)
    """Random. It goes to Codex too, so that a fork whose reply was lost can still be found."""
    request_id: str = Field(foreign_key="requests.id", unique=True)
    session_id: int = link("sessions")
    purpose: Purpose = word(Purpose)
    source_thread: str
    through: str | None
    """The last native turn that it takes over."""
    model: str | None
    effort: str | None
    at: float = Field(default_factory=time.time)

    # Set together, just before the call is sent.
    runtime_id: int | None = link("runtimes", default=None)
    rpc_id: int | None = None
    input_sha256: str | None = None

    thread_id: str | None = None
    """Set once the fork is adopted."""
    outcome: ForkOutcome | None = word(ForkOutcome, default=None)
    branch_id: int | None = link("sessions", default=None)
    input_tokens: int = Field(default=0, sa_type=sa.BigInteger)
    cached_tokens: int = Field(default=0, sa_type=sa.BigInteger)
    output_tokens: int = Field(default=0, sa_type=sa.BigInteger)

    due_at: float = 0
    failures: int = 0
    """Of its clean-up. From the first on, that is owed."""
    retried_by: str | None = None
    """A /resume that waits to hear how the next attempt goes."""
    released_at: float | None = None
    released_by: str | None = None


class Proposal(SQLModel, table=True):
    """A plan or a review in typed form, as its card shows it."""

    __tablename__ = "proposals"
    __table_args__ = (partial("ix_proposals_watched", "folder", where="fingerprint IS NOT NULL"),)

    request_id: str = Field(primary_key=True, foreign_key="requests.id")
    purpose: Purpose = word(Purpose)
    content_id: int = link("contents")
    folder: str
    fingerprint: str | None
    """Of the workspace that was reviewed, for as long as a change to it would be news."""
    stale: bool = False
