"""These tables hold what happens within a turn."""

import time
from typing import Any

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from storage.states import Choice, QuestionKind, QuestionStatus, Reach, SteerStatus
from storage.tables.columns import host_name, json_object, link, partial, serial, word


class Steer(SQLModel, table=True):
    """A steer is a correction to a running turn. It is named after its message, its aside or its request."""

    __tablename__ = "steers"

    id: str = Field(primary_key=True)
    turn_id: str = Field(foreign_key="turns.id", index=True)
    sender: str
    content_id: int = link("contents")
    status: SteerStatus = word(SteerStatus, default=SteerStatus.ASKED)
    at: float = Field(default_factory=time.time)
    request_id: str | None = Field(default=None, index=True)
    """This queued request was passed to the turn, and runs by itself only if the turn misses it."""


class TurnProgress(SQLModel, table=True):
    """A row says what a live turn is doing, so that any host can show it. It is deleted when the turn ends."""

    __tablename__ = "turn_progress"

    turn_id: str = Field(primary_key=True, foreign_key="turns.id")
    shown: dict[str, Any] = json_object()


class Question(SQLModel, table=True):
    """A row is an approval or a question of a running turn. If several are asked at once, each has a row."""

    __tablename__ = "questions"
    __table_args__ = (
        sa.UniqueConstraint("turn_id", "native_id", "part"),
        partial("ix_questions_open", "turn_id", where="status = 'open'"),
    )

    id: str = Field(primary_key=True)
    """The id is random, so that a button on another card can never refer to it."""
    turn_id: str = Field(foreign_key="turns.id")
    native_id: str
    """This is the id of the agent's request. After a re-attach, it asks again under the same id."""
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
    """A terminal is a command that was seen running in the background. Its id is the number that /ps shows."""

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
    """This increases whenever the command may have exited. A check is due until `looked_at_revision` equals it."""
    looked_at_revision: int = 0
    killed_by: str | None = None
    kill_message: str | None = None
    kept_by: str | None = None
    """This person has said that it is meant to stay, so it holds no work."""
    ended_at: float | None = None
    exit_code: int | None = None


class Witness(SQLModel, table=True):
    """A row holds what a hook saw just before or just after one tool call."""

    __tablename__ = "witness"
    __table_args__ = (sa.Index("ix_witness_thread", "thread_id", "at"),)

    id: str = Field(primary_key=True)
    at: float = Field(index=True)
    host: str = host_name()
    thread_id: str
    """This and the other ids are empty if the hook was interrupted."""
    native_turn_id: str = Field(index=True)
    call_id: str = Field(index=True)
    tool: str
    before: bool
    may_write: bool
    content_id: int | None = link("contents")


class StoredTrace(SQLModel, table=True):
    """A row says what changed while one call ran. A call that was not measured in full has none."""

    __tablename__ = "traces"

    witness_id: str = Field(primary_key=True, foreign_key="witness.id")
    """This is the record from before the call."""
    changed: int
    reach: Reach = word(Reach)
    left_open: str
    concluded: str
    """These two hold git's names for operations such as a merge, with spaces between them."""
    files_id: int | None = link("contents")
