"""What chats are told."""

import time

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from storage.states import NoticeKind, ReplyStatus, Verdict
from storage.tables.columns import link, partial, serial, word


class Notice(SQLModel, table=True):
    """Something to tell a chat, in no language or markup yet."""

    __tablename__ = "notices"
    __table_args__ = (
        sa.Index("ix_notices_chat", "chat_id", "kind"),
        partial("ix_notices_due", "lane", "due_at", where="due_at IS NOT NULL"),
    )

    id: int = serial()
    kind: NoticeKind = word(NoticeKind)
    chat_id: str
    topic: str
    lane: str
    """Within a lane, messages go out in order. Each chat has three."""
    reply_to: str
    request_id: str | None = Field(foreign_key="requests.id", index=True)
    turn_id: str | None = Field(foreign_key="turns.id", index=True)
    card: str | None = Field(index=True)
    """Notices that name the same card are shown in one message, each replacing the last."""
    content_id: int = link("contents")
    at: float = Field(default_factory=time.time)
    due_at: float | None
    """None once it is rendered, or overtaken by a newer one."""
    doubtful: bool = Field(default=False, sa_column_kwargs={"server_default": sa.false()})
    """It was owed when a backup was made, and so may have been sent before that backup was restored."""


class Reply(SQLModel, table=True):
    """One message made from a notice, as sent and as read back."""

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
    """When the present step, sending or reading back, was first tried."""
    message_id: str | None = Field(default=None, index=True)
    shown_at: float | None = None
    """When the message was created, by Lark's clock."""
    parent_id: str | None = None
    """The message that it was sent in reply to. If the intended one was gone, another in its topic, or None."""
    verdict: Verdict | None = word(Verdict, default=None)
    problem: str | None = None
    degraded: str | None = None
    """How its content was changed, if Lark refused it as it was. The journal has each version."""
    readback_id: int | None = link("contents", default=None)


class OutgoingFile(SQLModel, table=True):
    """With several hosts, the bytes of a file that a notice is to send. It is dropped once that is done."""

    __tablename__ = "parcels"

    card: str = Field(primary_key=True)
    data: bytes
