"""The audit records, and the content that stands apart from them."""

import time
from typing import Any

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from storage.tables.columns import link, serial


class Content(SQLModel, table=True):
    __tablename__ = "contents"

    id: int = serial()
    salt: str
    body: str


class Record(SQLModel, table=True):
    """One change, appended in the transaction that made it."""

    __tablename__ = "records"

    id: int = serial()
    at: float = Field(default_factory=time.time)
    kind: str
    request_id: str | None = Field(index=True)
    facts: dict[str, Any] = Field(sa_type=sa.JSON)
    content_id: int | None = link("contents")
    content_sha256: str | None
