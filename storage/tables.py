"""The tables. Text from people, the model or a command stands only in `contents`; the rest refer to it.

Times are seconds since the epoch. A change here needs a migration in `migrations/versions`.
"""

import time
from enum import StrEnum
from typing import Any

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from storage.states import (
    Action,
    Choice,
    Ending,
    EntryKind,
    ErrandKind,
    Halt,
    NoticeKind,
    QuestionKind,
    QuestionStatus,
    Reason,
    Release,
    ReplyStatus,
    Response,
    State,
    SteerStatus,
    TurnKind,
    TurnStatus,
    Verdict,
    WorkStatus,
)

SQLModel.metadata.naming_convention = {
    "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    "fk": "fk_%(table_name)s_%(column_0_name)s",
    "pk": "pk_%(table_name)s",
}


def _serial() -> Any:
    return Field(default=None, primary_key=True, sa_type=sa.BigInteger().with_variant(sa.Integer(), "sqlite"))


def _link(table: str, **options: Any) -> Any:
    """A reference to a table whose key is a serial number."""
    return Field(foreign_key=f"{table}.id", sa_type=sa.BigInteger, **options)


def _word(words: type[StrEnum], **options: Any) -> Any:
    """An enum kept as its plain value, so that a new member needs no migration."""
    column = sa.Enum(words, native_enum=False, length=32, values_callable=lambda enum: [*map(str, enum)])
    return Field(sa_type=column, **options)


def _partial(name: str, *columns: str, where: str, unique: bool = False) -> sa.Index:
    return sa.Index(name, *columns, unique=unique, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


class Content(SQLModel, table=True):
    __tablename__ = "contents"

    id: int = _serial()
    salt: str
    body: str


class Record(SQLModel, table=True):
    """One change, appended in the transaction that made it."""

    __tablename__ = "records"

    id: int = _serial()
    at: float = Field(default_factory=time.time)
    kind: str
    request_id: str | None = Field(index=True)
    facts: dict[str, Any] = Field(sa_type=sa.JSON)
    content_id: int | None = _link("contents")
    content_sha256: str | None


class Entry(SQLModel, table=True):
    """Something a person did in a chat. The row stays for good, as the proof against redelivery."""

    __tablename__ = "inbox"
    __table_args__ = (
        sa.UniqueConstraint("kind", "key"),
        _partial("ix_inbox_unread", "chat_id", "id", where="consumed_at IS NULL"),
    )

    id: int = _serial()
    kind: EntryKind = _word(EntryKind)
    key: str
    chat_id: str
    content_id: int = _link("contents")
    received_at: float = Field(default_factory=time.time)
    consumed_at: float | None = None
    response: Response | None = _word(Response, default=None)
    """For a click, what its toast says."""
    offered: bool = False
    """For a message that came late, whether its button can still be pressed."""


class Gap(SQLModel, table=True):
    """A chat or topic whose messages since some time may not have been delivered."""

    __tablename__ = "gaps"

    chat_id: str = Field(primary_key=True)
    topic: str = Field(primary_key=True)
    in_group: bool
    since: float
    until: float = 0
    attempts: int = 0
    due_at: float | None = None


class Errand(SQLModel, table=True):
    """A chat command that needs Codex. It is run apart from the inbox, so a Codex that hangs holds up no other."""

    __tablename__ = "errands"
    __table_args__ = (_partial("ix_errands_due", "id", where="done_at IS NULL"),)

    id: int = _serial()
    kind: ErrandKind = _word(ErrandKind)
    origin: dict[str, Any] = Field(sa_type=sa.JSON)
    target: int | None = Field(sa_type=sa.BigInteger)
    """The terminal, runtime or session that was meant when the command was read."""
    content_id: int | None = _link("contents")
    done_at: float | None = None


class Runtime(SQLModel, table=True):
    __tablename__ = "runtimes"
    __table_args__ = (_partial("ix_runtimes_current", "id", where="ended_at IS NULL"),)

    id: int = _serial()
    pid: int
    birth: str
    socket: str
    launch_sha256: str
    domain: dict[str, str] = Field(sa_type=sa.JSON)
    """Where its pids mean something: the host, the boot and the pid namespace."""
    descendants: dict[str, str] = Field(default_factory=dict, sa_type=sa.JSON)
    """The birth of each captured process, by pid."""
    started_at: float = Field(default_factory=time.time)
    checked: bool = False
    """Whether its sandbox and witness were seen to work."""
    stopped_by: str | None = None
    """Once this is set, it takes no more turns."""
    diagnostic: dict[str, Any] | None = Field(default=None, sa_type=sa.JSON)
    """Of the latest attempt to clean it up. While the record is open, that attempt failed."""
    ended_at: float | None = None
    ending: Ending | None = _word(Ending, default=None)

    @property
    def in_service(self) -> bool:
        return self.checked and not self.stopped_by and not self.diagnostic and self.ended_at is None


class Session(SQLModel, table=True):
    __tablename__ = "sessions"
    __table_args__ = (
        sa.Index("ix_sessions_place", "chat_id", "topic"),
        _partial("one_open_session", "chat_id", "topic", where="closed_at IS NULL", unique=True),
    )

    id: int = _serial()
    chat_id: str
    topic: str
    """Empty outside a topic."""
    in_group: bool
    project: str
    thread_id: str | None = Field(default=None, unique=True)
    model: str | None = None
    effort: str | None = None
    """As chosen with /model."""
    worktree: str | None = Field(default=None, index=True)
    rollout: str | None = None
    rollout_start: int = Field(default=0, sa_type=sa.BigInteger)
    """The rollout file's size when the thread was last loaded. No script from before then is alive."""
    opened_at: float = Field(default_factory=time.time)
    closed_at: float | None = None

    @property
    def group(self) -> str | None:
        return self.chat_id if self.in_group else None


class Request(SQLModel, table=True):
    __tablename__ = "requests"
    __table_args__ = (
        sa.Index("ix_requests_order", "session_id", "entry_id"),
        _partial("ix_requests_stopping", "session_id", where="stopping_since IS NOT NULL"),
    )

    id: str = Field(primary_key=True)
    entry_id: int = _link("inbox")
    session_id: int = _link("sessions")
    owner: str = Field(index=True)
    source_id: str = Field(index=True)
    parent_id: str | None = Field(default=None, foreign_key="requests.id", index=True)
    content_id: int = _link("contents")
    state: State = _word(State, default=State.QUEUED, index=True)
    created_at: float = Field(default_factory=time.time, index=True)
    sent_at: float
    """By Lark's clock, which alone knows the order of messages that arrive out of it."""
    not_before: float = 0
    stopping_since: float | None = None
    """Set from a stop or pause being asked for until it is confirmed."""
    halt: Halt | None = _word(Halt, default=None)
    stopped_by: str | None = None
    """The message that asked, unless it was a deadline."""
    resumed_by: str | None = None
    """A /resume that waits for the interrupt to be confirmed."""


class Turn(SQLModel, table=True):
    __tablename__ = "turns"
    __table_args__ = (
        sa.UniqueConstraint("session_id", "number"),
        _partial("one_live_turn", "session_id", where="ended_at IS NULL", unique=True),
        _partial("one_continuation", "request_id", where="kind = 'work'", unique=True),
    )

    id: str = Field(primary_key=True)
    request_id: str = Field(foreign_key="requests.id", index=True)
    session_id: int = _link("sessions")
    number: int
    """Its place among the session's turns."""
    kind: TurnKind = _word(TurnKind)
    status: TurnStatus = _word(TurnStatus, default=TurnStatus.STARTING)
    prompt_id: int = _link("contents")
    runtime_id: int = _link("runtimes")
    thread_id: str
    native_id: str | None = Field(default=None, index=True)
    after_native_id: str | None
    """The thread's newest turn just before this one was sent: where a search for it may end."""
    rollout_start: int = Field(sa_type=sa.BigInteger)
    folder: str
    writable: bool
    head_before: str | None
    head_after: str | None = None
    model: str | None
    effort: str | None
    input_tokens: int = Field(default=0, sa_type=sa.BigInteger)
    cached_tokens: int = Field(default=0, sa_type=sa.BigInteger)
    output_tokens: int = Field(default=0, sa_type=sa.BigInteger)
    started_at: float = Field(default_factory=time.time)
    ended_at: float | None = None


class Steer(SQLModel, table=True):
    """A correction to a running turn. Its id is its message's, and goes to Codex with it."""

    __tablename__ = "steers"

    id: str = Field(primary_key=True)
    turn_id: str = Field(foreign_key="turns.id", index=True)
    sender: str
    content_id: int = _link("contents")
    status: SteerStatus = _word(SteerStatus, default=SteerStatus.ASKED)
    at: float = Field(default_factory=time.time)


class Question(SQLModel, table=True):
    """An approval or a question that a turn waits on. Codex may ask several questions at once; each has a row."""

    __tablename__ = "questions"
    __table_args__ = (
        sa.UniqueConstraint("turn_id", "native_id", "part"),
        _partial("ix_questions_open", "turn_id", where="status = 'open'"),
    )

    id: str = Field(primary_key=True)
    """Random, so that no other card's button can ever name it."""
    turn_id: str = Field(foreign_key="turns.id")
    native_id: str
    """The id of Codex's request, under which it asks again after a re-attach."""
    part: int
    call_id: str
    kind: QuestionKind = _word(QuestionKind)
    content_id: int = _link("contents")
    status: QuestionStatus = _word(QuestionStatus, default=QuestionStatus.OPEN)
    asked_at: float = Field(default_factory=time.time)
    expires_at: float | None
    closed_at: float | None = None
    answered_by: str | None = None
    choice: Choice | None = _word(Choice, default=None)
    answer_id: int | None = _link("contents", default=None)


class Terminal(SQLModel, table=True):
    """A command that was seen running in the background. Its id is the number that /ps shows."""

    __tablename__ = "terminals"
    __table_args__ = (
        sa.UniqueConstraint("turn_id", "call_id"),
        _partial("ix_terminals_live", "call_id", where="ended_at IS NULL"),
    )

    id: int = _serial()
    turn_id: str = Field(foreign_key="turns.id")
    call_id: str
    content_id: int = _link("contents")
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
    thread_id: str
    """Empty, like the other ids, if the hook was cut short."""
    native_turn_id: str = Field(index=True)
    call_id: str = Field(index=True)
    tool: str
    before: bool
    may_write: bool
    content_id: int | None = _link("contents")


class Work(SQLModel, table=True):
    """What remains of a request."""

    __tablename__ = "work"

    request_id: str = Field(primary_key=True, foreign_key="requests.id")
    session_id: int = _link("sessions", index=True)
    turn_id: str = Field(foreign_key="turns.id")
    report_id: int | None = _link("contents")
    """None if the turn was lost before it could report. Only a person continues such work."""
    status: WorkStatus = _word(WorkStatus, default=WorkStatus.WAITING, index=True)
    revision: int = 0
    """Rises whenever the evidence may have changed. A plan made on an older revision is dropped."""
    reported_at: float
    not_before: float
    due_at: float | None
    withdrawn: bool = False
    reason: Reason | None = _word(Reason, default=None)
    reason_since: float | None = None
    planned_sha256: str | None = None


class Decision(SQLModel, table=True):
    __tablename__ = "decisions"

    id: int = _serial()
    request_id: str = Field(foreign_key="requests.id", index=True)
    at: float = Field(default_factory=time.time)
    action: Action = _word(Action)
    reason: Reason | None = _word(Reason)
    release: Release | None = _word(Release)
    inventory_sha256: str | None
    evidence: dict[str, Any] = Field(sa_type=sa.JSON)


class Notice(SQLModel, table=True):
    """Something to tell a chat, in no language or markup yet."""

    __tablename__ = "notices"
    __table_args__ = (
        sa.Index("ix_notices_chat", "chat_id", "kind"),
        _partial("ix_notices_due", "lane", "due_at", where="due_at IS NOT NULL"),
    )

    id: int = _serial()
    kind: NoticeKind = _word(NoticeKind)
    chat_id: str
    topic: str
    lane: str
    """Within a lane, messages go out in order. Each chat has two."""
    reply_to: str
    request_id: str | None = Field(foreign_key="requests.id", index=True)
    turn_id: str | None = Field(foreign_key="turns.id", index=True)
    card: str | None = Field(index=True)
    """Notices that name the same card are shown in one message, each replacing the last."""
    content_id: int = _link("contents")
    at: float = Field(default_factory=time.time)
    due_at: float | None
    """None once it is rendered, or overtaken by a newer one."""


class Reply(SQLModel, table=True):
    """One message made from a notice, as sent and as read back."""

    __tablename__ = "replies"
    __table_args__ = (
        sa.UniqueConstraint("notice_id", "part"),
        _partial("ix_replies_due", "lane", "id", where="due_at IS NOT NULL"),
    )

    id: int = _serial()
    notice_id: int = _link("notices")
    part: int
    lane: str
    uuid: str = Field(unique=True)
    content_id: int = _link("contents")
    status: ReplyStatus = _word(ReplyStatus, default=ReplyStatus.UNSENT)
    due_at: float | None
    attempts: int = 0
    trying_since: float | None = None
    """When the present step, sending or reading back, was first tried."""
    message_id: str | None = Field(default=None, index=True)
    shown_at: float | None = None
    """When the message was created, by Lark's clock."""
    parent_id: str | None = None
    """The message that it was sent in reply to. None if that was gone, and it went to the chat."""
    verdict: Verdict | None = _word(Verdict, default=None)
    problem: str | None = None
    degraded: str | None = None
    """How its content was changed, if Lark refused it as it was. The journal has each version."""
    readback_id: int | None = _link("contents", default=None)
