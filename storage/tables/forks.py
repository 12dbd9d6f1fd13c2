"""These tables hold the forks of threads, and the plans and reviews that forks convert."""

import time

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from storage.states import ForkOutcome, Purpose
from storage.tables.columns import link, partial, word


class Fork(SQLModel, table=True):
    """A row tracks one `thread/fork` call. Until it is released, neither its source nor its branch starts a turn."""

    __tablename__ = "forks"
    __table_args__ = (partial("ix_forks_open", "session_id", where="released_at IS NULL"),)

    id: str = Field(primary_key=True)
    """The id is random. The agent gets it too, so that the fork can still be found if the reply is lost."""
    request_id: str = Field(foreign_key="requests.id", unique=True)
    session_id: int = link("sessions")
    purpose: Purpose = word(Purpose)
    source_thread: str
    through: str | None
    """This is the last native turn that the fork includes."""
    model: str | None
    effort: str | None
    at: float = Field(default_factory=time.time)

    # These three are set together, just before the call is sent.
    runtime_id: int | None = link("runtimes", default=None)
    rpc_id: int | None = None
    input_sha256: str | None = None

    thread_id: str | None = None
    """This is set when the fork is adopted."""
    outcome: ForkOutcome | None = word(ForkOutcome, default=None)
    branch_id: int | None = link("sessions", default=None)
    input_tokens: int = Field(default=0, sa_type=sa.BigInteger)
    cached_tokens: int = Field(default=0, sa_type=sa.BigInteger)
    output_tokens: int = Field(default=0, sa_type=sa.BigInteger)

    due_at: float = 0
    failures: int = 0
    """This counts failed attempts at the clean-up. After the first failure, the clean-up is pending."""
    retried_by: str | None = None
    """This is the id of a /resume message that waits for the result of the next attempt."""
    released_at: float | None = None
    released_by: str | None = None


class Proposal(SQLModel, table=True):
    """A proposal is a plan or a review in typed form, as its card shows it."""

    __tablename__ = "proposals"
    __table_args__ = (partial("ix_proposals_watched", "folder", where="fingerprint IS NOT NULL"),)

    request_id: str = Field(primary_key=True, foreign_key="requests.id")
    purpose: Purpose = word(Purpose)
    content_id: int = link("contents")
    folder: str
    fingerprint: str | None
    """This is the fingerprint of the reviewed workspace. It is kept as long as a change must be reported."""
    stale: bool = False
