"""These tables hold the requests, and the sessions, runtimes and turns that carry them out."""

import time
from typing import Any

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from storage.states import Ending, Halt, State, TurnKind, TurnStatus
from storage.tables.columns import agent_name, flag, host_name, json_object, link, partial, serial, word


class Runtime(SQLModel, table=True):
    __tablename__ = "runtimes"
    __table_args__ = (partial("ix_runtimes_current", "id", where="ended_at IS NULL"),)

    id: int = serial()
    host: str = host_name()
    agent: str = agent_name()
    pid: int
    birth: str
    socket: str
    launch_sha256: str
    domain: dict[str, str] = json_object()
    """This names the host, the boot and the pid namespace in which the runtime's pids are valid."""
    descendants: dict[str, str] = json_object(default_factory=dict)
    """This maps the pid of each captured process to its start time."""
    started_at: float = Field(default_factory=time.time)
    checked: bool = False
    """This is true once the runtime's sandbox and witness have passed their checks."""
    stopped_by: str | None = None
    """Once this is set, the runtime takes no more turns."""
    diagnostic: dict[str, Any] | None = json_object(default=None)
    """This describes the latest attempt at a clean-up. If the record is still open, that attempt failed."""
    ended_at: float | None = None
    ending: Ending | None = word(Ending, default=None)

    @property
    def in_service(self) -> bool:
        return self.checked and not self.stopped_by and not self.diagnostic and self.ended_at is None


class Session(SQLModel, table=True):
    __tablename__ = "sessions"
    __table_args__ = (
        sa.Index("ix_sessions_place", "chat_id", "topic"),
        partial("one_open_session", "chat_id", "topic", where="closed_at IS NULL", unique=True),
    )

    id: int = serial()
    chat_id: str
    topic: str
    """This is empty outside a topic."""
    in_group: bool
    project: str
    host: str = host_name()
    """The session's thread and workspace are on this host. It does not change if the config moves the project."""
    agent: str = agent_name()
    """The thread is this agent's. It does not change if the config gives the project another."""
    thread_id: str | None = Field(default=None, unique=True)
    model: str | None = None
    effort: str | None = None
    """The model and the effort are those chosen with /model."""
    worktree: str | None = Field(default=None, index=True)
    rollout: str | None = None
    rollout_start: int = Field(default=0, sa_type=sa.BigInteger)
    """Reading of the rollout file starts at this offset, because no script from before it is still running."""
    opened_at: float = Field(default_factory=time.time)
    closed_at: float | None = None
    forked_from: int | None = Field(default=None, sa_type=sa.BigInteger)
    base_commit: str | None = None
    """For a forked session, the worktree starts at this commit."""
    handed_off_at: float | None = None
    set_up: bool = flag()
    """The project's `setup` command has succeeded in the present worktree."""

    @property
    def group(self) -> str | None:
        return self.chat_id if self.in_group else None


class Request(SQLModel, table=True):
    __tablename__ = "requests"
    __table_args__ = (
        sa.Index("ix_requests_order", "session_id", "entry_id"),
        sa.Index("ix_requests_queue", "session_id", "state", "sent_at", "entry_id"),
        partial("ix_requests_stopping", "session_id", where="stopping_since IS NOT NULL"),
        partial("ix_requests_asks", "session_id", "sent_at", "entry_id", where="is_ask AND state = 'queued'"),
    )

    id: str = Field(primary_key=True)
    entry_id: int = link("inbox")
    session_id: int = link("sessions")
    owner: str = Field(index=True)
    source_id: str = Field(index=True)
    parent_id: str | None = Field(default=None, foreign_key="requests.id", index=True)
    content_id: int = link("contents")
    state: State = word(State, default=State.QUEUED, index=True)
    created_at: float = Field(default_factory=time.time, index=True)
    sent_at: float
    """This time is from Lark's clock, which alone gives the true order of messages that arrive out of order."""
    not_before: float = 0
    queued_behind: bool = flag()
    """It could not start at once, so its source is fetched again before it does."""
    stopping_since: float | None = None
    """This is set when a stop or pause is requested, and cleared when it is confirmed."""
    halt: Halt | None = word(Halt, default=None)
    stopped_by: str | None = None
    """This is the id of the message that asked for the stop or pause. It is None if a deadline caused it."""
    resumed_by: str | None = None
    """This is the id of a /resume message that waits for the interrupt to be confirmed."""
    is_ask: bool = flag()
    """It was made with /ask, so it needs no turn on the folder. The scheduler reads this, and not its content."""
    reply_to: str | None = None
    """If several messages were joined, the bot replies to this one, and not to the source."""


class JoinedMessage(SQLModel, table=True):
    """A row names a message that became part of a request which an earlier message had begun."""

    __tablename__ = "joined_messages"

    id: str = Field(primary_key=True)
    request_id: str = Field(foreign_key="requests.id")


class Turn(SQLModel, table=True):
    __tablename__ = "turns"
    __table_args__ = (
        sa.UniqueConstraint("session_id", "number"),
        partial("one_live_turn", "session_id", where="ended_at IS NULL", unique=True),
        partial("one_continuation", "request_id", where="kind = 'work' AND NOT refused", unique=True),
    )

    id: str = Field(primary_key=True)
    request_id: str = Field(foreign_key="requests.id", index=True)
    session_id: int = link("sessions")
    number: int
    """This is the turn's position among the session's turns."""
    kind: TurnKind = word(TurnKind)
    status: TurnStatus = word(TurnStatus, default=TurnStatus.STARTING)
    prompt_id: int = link("contents")
    runtime_id: int = link("runtimes")
    thread_id: str
    native_id: str | None = Field(default=None, index=True)
    after_native_id: str | None
    """This was the thread's newest turn just before this one was sent. A search for this turn can stop there."""
    rollout_start: int = Field(sa_type=sa.BigInteger)
    folder: str
    writable: bool
    head_before: str | None
    head_after: str | None = None
    fingerprint: str | None = None
    """For a review, this is the fingerprint of the workspace when the turn began."""
    model: str | None
    effort: str | None
    input_tokens: int = Field(default=0, sa_type=sa.BigInteger)
    cached_tokens: int = Field(default=0, sa_type=sa.BigInteger)
    output_tokens: int = Field(default=0, sa_type=sa.BigInteger)
    started_at: float = Field(default_factory=time.time)
    ended_at: float | None = None
    refused: bool = flag()
    """The provider refused it before it did anything. It spends nothing, and another turn takes its place."""
    cut_off: bool = flag()
    """The provider failed part-way. What remains goes through the planner."""
