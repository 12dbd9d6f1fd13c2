"""These tables hold the work that a turn left unfinished, and the decisions about it."""

import time
from typing import Any

from sqlmodel import Field, SQLModel

from storage.states import Action, Reason, Release, WorkCause, WorkStatus
from storage.tables.columns import flag, json_object, link, serial, word


class Work(SQLModel, table=True):
    """A row holds the remaining work of one request."""

    __tablename__ = "work"

    request_id: str = Field(primary_key=True, foreign_key="requests.id")
    session_id: int = link("sessions", index=True)
    turn_id: str = Field(foreign_key="turns.id")
    report_id: int | None = link("contents")
    """This is None if the turn was lost or cut off before it could report."""
    cause: WorkCause = word(WorkCause, default=WorkCause.REPORT, sa_column_kwargs={"server_default": "report"})
    keeps_place: bool = flag()
    """It was running when the provider failed, so it goes before the session's queue."""
    status: WorkStatus = word(WorkStatus, default=WorkStatus.WAITING, index=True)
    revision: int = 0
    """This increases whenever the evidence may have changed. A plan made on an older revision is dropped."""
    reported_at: float
    not_before: float
    due_at: float | None
    withdrawn: bool = False
    withdrawn_by_owner: bool = flag()
    """A later request of its own owner has withdrawn it."""
    reason: Reason | None = word(Reason, default=None)
    reason_since: float | None = None
    planned_sha256: str | None = None


class StoredDecision(SQLModel, table=True):
    __tablename__ = "decisions"

    id: int = serial()
    request_id: str = Field(foreign_key="requests.id", index=True)
    at: float = Field(default_factory=time.time)
    action: Action = word(Action)
    reason: Reason | None = word(Reason)
    release: Release | None = word(Release)
    inventory_sha256: str | None
    evidence: dict[str, Any] = json_object()
