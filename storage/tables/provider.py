"""These tables hold the waits for the model's provider. A row is deleted when its wait is over."""

import time

from sqlmodel import Field, SQLModel

from storage.states import Failure
from storage.tables.columns import agent_name, link, word


class ProviderOutage(SQLModel, table=True):
    """While it has this row, a host gives the agent one turn at a time, as a probe, and none before `retry_at`."""

    __tablename__ = "provider_outages"

    host: str = Field(primary_key=True)
    agent: str = agent_name(primary_key=True)
    cause: Failure = word(Failure)
    failed_at: float
    retry_at: float
    resets_at: float | None = None
    failed_probes: int = 0
    probe: str | None = Field(default=None, foreign_key="turns.id")
    """This is the latest turn that was sent as a probe."""


class ProviderWait(SQLModel, table=True):
    """A row is a session that has been told that it waits. It lasts until one of its turns gets an answer."""

    __tablename__ = "provider_waits"

    session_id: int = link("sessions", primary_key=True)
    request_id: str = Field(foreign_key="requests.id")
    """The wait's card is a reply to this request."""
    since: float = Field(default_factory=time.time)
    refused_at: float = 0
    """This is when the provider last refused a turn of this session."""
