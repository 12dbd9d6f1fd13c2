"""These tables hold what the bot sends to chats."""

import time

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from storage.states import NoticeKind, ReplyStatus, Verdict
from storage.tables.columns import agent_name, flag, link, partial, serial, word


class Notice(SQLModel, table=True):
    """A notice is something to tell a chat. It has no language or markup yet."""

    __tablename__ = "notices"
    __table_args__ = (
        sa.Index("ix_notices_chat", "chat_id", "kind"),
        partial("ix_notices_due", "lane", "due_at", where="due_at IS NOT NULL"),
    )

    id: int = serial()
    kind: NoticeKind = word(NoticeKind)
    chat_id: str
    """A person's id here stands for their direct chat, whose own id is not known before they write there."""
    topic: str
    lane: str
    """Within a lane, messages are sent in order. Each chat has three lanes."""
    reply_to: str
    request_id: str | None = Field(foreign_key="requests.id", index=True)
    turn_id: str | None = Field(foreign_key="turns.id", index=True)
    card: str | None = Field(index=True)
    """Notices that name the same card are shown in one message, each replacing the last."""
    content_id: int = link("contents")
    agent: str = agent_name()
    """The notice's words name this agent. It is empty if the chat has had no session."""
    at: float = Field(default_factory=time.time)
    due_at: float | None
    """This is None once the notice is rendered, or superseded by a newer one."""
    doubtful: bool = flag()
    """This is true if it was pending when a backup was made, so it may have been sent before the restore."""


class Reply(SQLModel, table=True):
    """A reply is one message made from a notice. The row holds what was sent and what was read back."""

    __tablename__ = "replies"
    __table_args__ = (
        sa.UniqueConstraint("notice_id", "part"),
        partial("ix_replies_due", "lane", "id", where="due_at IS NOT NULL"),
    )

    id: int = serial()
    notice_id: int = link("notices")
    part: int
    lane: str
    uuid: str = Field(unique=True)
    content_id: int = link("contents")
    status: ReplyStatus = word(ReplyStatus, default=ReplyStatus.UNSENT)
    due_at: float | None
    attempts: int = 0
    trying_since: float | None = None
    """This is the time of the first attempt at the current step, which is sending or reading back."""
    message_id: str | None = Field(default=None, index=True)
    shown_at: float | None = None
    """This is the time when the message was created, by Lark's clock."""
    parent_id: str | None = None
    """The reply was sent to this message. If the intended one was gone, this is another in its topic, or None."""
    verdict: Verdict | None = word(Verdict, default=None)
    problem: str | None = None
    degraded: str | None = None
    """This says how the content was changed after Lark refused it. The journal has each version."""
    readback_id: int | None = link("contents", default=None)


class OutgoingFile(SQLModel, table=True):
    """With several hosts, a row holds the bytes of a file that a notice will send. It is deleted afterwards."""

    __tablename__ = "parcels"

    card: str = Field(primary_key=True)
    data: bytes
