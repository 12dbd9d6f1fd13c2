"""These tables hold the audit records and, separately, their content."""

from typing import Any

from sqlmodel import Field, SQLModel

from storage.tables.columns import json_object, link, partial, serial


class Content(SQLModel, table=True):
    __tablename__ = "contents"
    __table_args__ = (partial("ix_contents_kept", "id", where="salt <> ''"),)

    id: int = serial()
    salt: str
    """The salt is empty once the content is erased."""
    body: str


class Record(SQLModel, table=True):
    """A record describes one change, and is appended in the same transaction. Triggers refuse updates and deletes."""

    __tablename__ = "records"
    __table_args__ = (partial("ix_records_content", "content_id", where="content_id IS NOT NULL"),)

    id: int = serial()
    """This is the record's position in the chain. Positions start at 1 and have no gaps."""
    at: float
    kind: str
    request_id: str | None = Field(index=True)
    facts: dict[str, Any] = json_object()
    content_id: int | None = link("contents")
    content_sha256: str | None
    previous: str
    """This is the hash of the previous record."""
    sha256: str
