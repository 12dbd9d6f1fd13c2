"""The audit records, and the content that stands apart from them."""

from typing import Any

from sqlmodel import Field, SQLModel

from storage.tables.columns import json_object, link, partial, serial


class Content(SQLModel, table=True):
    __tablename__ = "contents"
    __table_args__ = (partial("ix_contents_kept", "id", where="salt <> ''"),)

    id: int = serial()
    salt: str
    """Empty once the content is erased."""
    body: str


class Record(SQLModel, table=True):
    """One change, appended in the transaction that made it. Triggers refuse to update or delete it."""

    __tablename__ = "records"
    __table_args__ = (partial("ix_records_content", "content_id", where="content_id IS NOT NULL"),)

    id: int = serial()
    """Its place in the chain, from 1, without gaps."""
    at: float
    kind: str
    request_id: str | None = Field(index=True)
    facts: dict[str, Any] = json_object()
    content_id: int | None = link("contents")
    content_sha256: str | None
    previous: str
    """The hash of the record before it."""
    sha256: str
