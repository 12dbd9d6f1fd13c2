"""This table holds the schedules: those of the config, and those that were proposed in a chat."""

import time

import sqlalchemy as sa
from sqlmodel import Field, SQLModel

from config.cron import Timing
from storage.states import ScheduleState
from storage.tables.columns import link, partial, word


class Schedule(SQLModel, table=True):
    """What a row says is to run never changes. An edit in the config ends one row and begins another."""

    __tablename__ = "schedules"
    __table_args__ = (partial("uq_schedules_live", "config_name", where="state IN ('active', 'paused')", unique=True),)

    id: int = Field(primary_key=True, sa_type=sa.BigInteger, sa_column_kwargs={"autoincrement": False})
    config_name: str | None = None
    key: str = Field(index=True)
    """This is a digest of the config's entry, or of the message or call that proposed it. Its buttons carry it."""
    source_id: str | None = Field(default=None, index=True)
    """This is the command that proposed it, or the request whose agent did."""
    project: str
    chat_id: str
    in_group: bool
    owner: str
    is_goal: bool
    cron: str
    timezone: str
    content_id: int = link("contents")
    """This is the prompt."""
    state: ScheduleState = word(ScheduleState, index=True)
    made_at: float = Field(default_factory=time.time)
    due_at: float | None = None
    """This is the first time that has been neither run nor skipped. It is set while the schedule is active."""
    run_id: str | None = Field(default=None, foreign_key="runs.id")
    """This is the last run, until its end has been counted."""
    failures: int = 0
    """This many runs in a row have failed."""
    skip_told_at: float | None = None

    @property
    def name(self) -> str:
        """Its runs have this name. No name in the config begins with #."""
        return self.config_name or f"#{self.id}"

    @property
    def timing(self) -> Timing:
        return Timing(self.cron, self.timezone)
