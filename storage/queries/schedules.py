"""These queries find the schedules that start runs. The order of a session's turns is in `schedule`."""

import re
import time

import sqlalchemy as sa
from sqlmodel import col, select

from storage.audit import journal
from storage.db.database import Tx
from storage.states import ScheduleState, State
from storage.tables import Request, Run, Schedule

PROPOSAL_SECONDS = 24 * 3600

LIVE = col(Schedule.state).in_((ScheduleState.ACTIVE, ScheduleState.PAUSED))


def is_open_proposal() -> sa.ColumnElement[bool]:
    return (col(Schedule.state) == ScheduleState.PROPOSED) & (col(Schedule.made_at) > time.time() - PROPOSAL_SECONDS)


def next_id(tx: Tx) -> int:
    """A schedule's record names it before its row exists. No row is ever deleted, so no number is used twice."""
    return (tx.first(select(sa.func.max(Schedule.id))) or 0) + 1


def live(tx: Tx) -> list[Schedule]:
    return tx.all(select(Schedule).where(LIVE).order_by(col(Schedule.id)))


def named(tx: Tx, name: str) -> Schedule | None:
    """Return the live schedule whose `name` this is."""
    if number := re.fullmatch(r"#([0-9]{1,15})", name):
        return tx.first(
            select(Schedule).where(LIVE, Schedule.id == int(number[1]), col(Schedule.config_name).is_(None))
        )
    return tx.first(select(Schedule).where(LIVE, Schedule.config_name == name))


def proposed_with(tx: Tx, key: str) -> Schedule | None:
    return tx.first(select(Schedule).where(Schedule.key == key, col(Schedule.config_name).is_(None)))


def proposed_by(tx: Tx, source_id: str) -> list[Schedule]:
    return tx.all(select(Schedule).where(Schedule.source_id == source_id))


def count_saved_by(tx: Tx, owner: str) -> int:
    return len(tx.all(select(Schedule.id).where(LIVE, Schedule.owner == owner, col(Schedule.config_name).is_(None))))


def runs_with_a_failure(tx: Tx) -> list[Run]:
    """Return the runs whose end is not counted yet, and which never started or whose first request has failed."""
    uncounted = select(Run).join(Schedule).outerjoin(Request, col(Request.id) == Run.message_id)
    failed = col(Run.failure).is_not(None) | (col(Request.state) == State.FAILED)
    return tx.all(uncounted.where(Schedule.state == ScheduleState.ACTIVE, failed))


def prompt_of(tx: Tx, schedule: Schedule) -> str:
    """The prompt is empty once it has been erased, which happens only when it can no longer run."""
    return journal.content(tx, schedule.content_id) or ""
