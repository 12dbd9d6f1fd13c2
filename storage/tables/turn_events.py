"""What happens within a turn."""

import time

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from storage.states import Choice, QuestionKind, QuestionStatus, SteerStatus
from storage.tables.columns import host_name, link, partial, serial, word


class Steer(SQLModel, table=True):
    """A correction to a running turn. Its id is its message's, and goes to Codex with it."""

    __tablename__ = "steers"

    id: str = Field(primary_key=True)
    turn_id: str = Field(foreign_key="turns.id", index=True)
    sender: str
    content_id: int = link("contents")
    status: SteerStatus = word(SteerStatus, default=SteerStatus.ASKED)
    at: float = Field(default_factory=time.time)


class Question(SQLModel, table=True):
    """An approval or a question that a turn waits on. Codex may ask several questions at once; each has a row."""

    __tablename__ = "questions"
    __table_args__ = (
        sa.UniqueConstraint("turn_id", "native_id", "part"),
        partial("ix_questions_open", "turn_id", where="status = 'open'"),
    )

    id: str = Field(primary_key=True)
    """Random, so that no other card's button can ever name it."""
    turn_id: str = Field(foreign_key="turns.id")
    native_id: str
    """The id of Codex's request, under which it asks again after a re-attach."""
    part: int
    call_id: str
    kind: QuestionKind = word(QuestionKind)
    content_id: int = link("contents")
    status: QuestionStatus = word(QuestionStatus, default=QuestionStatus.OPEN)
    asked_at: float = Field(default_factory=time.time)
    expires_at: float | None
    closed_at: float | None = None
    answered_by: str | None = None
    choice: Choice | None = word(Choice, default=None)
    answer_id: int | None = link("contents", default=None)


class Terminal(SQLModel, table=True):
    """A command that was seen running in the background. Its id is the number that /ps shows."""

    __tablename__ = "terminals"
    __table_args__ = (
        sa.UniqueConstraint("turn_id", "call_id"),
        partial("ix_terminals_live", "call_id", where="ended_at IS NULL"),
    )

    id: int = serial()
    turn_id: str = Field(foreign_key="turns.id")
    call_id: str
    content_id: int = link("contents")
    started_at: float
    revision: int = 1
    """Rises whenever it may have exited. It is due for a look until `looked_at_revision` has caught up."""
    looked_at_revision: int = 0
    killed_by: str | None = None
    kill_message: str | None = None
    ended_at: float | None = None
    exit_code: int | None = None


class Witness(SQLModel, table=True):
    """What a hook saw just before or just after one tool call."""

    __tablename__ = "witness"
    __table_args__ = (sa.Index("ix_witness_thread", "thread_id", "at"),)

    id: str = Field(primary_key=True)
    at: float = Field(index=True)
    host: str = host_name()
    thread_id: str
    """Empty, like the other ids, if the hook was cut short."""
    native_turn_id: str = Field(index=True)
    call_id: str = Field(index=True)
    tool: str
    before: bool
    may_write: bool
    content_id: int | None = link("contents")
