"""These queries read turns. Those for the turns of one request are in `requests`."""

import sqlalchemy as sa
from sqlalchemy import bindparam
from sqlmodel import col, select

from storage.db.database import Tx
from storage.queries import requests
from storage.states import RELEASED_BY, Release, State, TurnStatus, WorkStatus
from storage.tables import Request, Session, Turn, Work

_CLOSING = [reason for reason, release in RELEASED_BY.items() if release is Release.CLOSED]

_LAST_NUMBER = select(sa.func.max(Turn.number)).where(Turn.session_id == bindparam("session"))
_LAST_COMPLETED = (
    select(Turn.number)
    .where(Turn.session_id == bindparam("session"), Turn.status == TurnStatus.COMPLETED)
    .order_by(col(Turn.number).desc())
    .limit(1)
    .correlate(None)
)
_FAILED_SINCE = select(Turn.request_id).where(
    Turn.session_id == bindparam("session"),
    Turn.number > sa.func.coalesce(_LAST_COMPLETED.scalar_subquery(), 0),
    col(Turn.refused) | col(Turn.cut_off),
)
_UNANSWERED = select(Request).where(
    col(Request.id).in_(_FAILED_SINCE),
    col(Request.state).in_([State.STOPPED, State.FAILED])
    | select(Work.request_id)
    .where(Work.request_id == Request.id, Work.status == WorkStatus.CLOSED, col(Work.reason).in_(_CLOSING))
    .exists(),
)


def last_number(tx: Tx, session_id: int) -> int:
    """Return the number of the session's newest turn, or 0 if it has had none."""
    return tx.first(_LAST_NUMBER, session=session_id) or 0


def live(tx: Tx) -> list[Turn]:
    """Return the live turns of every host."""
    return tx.all(select(Turn).where(requests.LIVE))


def since(tx: Tx, first: Turn) -> list[Turn]:
    """Return this turn and the later turns of its session, oldest first."""
    found = select(Turn).where(Turn.session_id == first.session_id, Turn.number >= first.number)
    return tx.all(found.order_by(col(Turn.number)))


def unanswered_and_ended(tx: Tx, session_id: int) -> list[Request]:
    """Return the ended requests whose turn the provider has failed, since the session's last completed turn."""
    return tx.all(_UNANSWERED, session=session_id)


def with_native_id(tx: Tx, native_id: str | None) -> Turn | None:
    return tx.first(select(Turn).where(Turn.native_id == native_id))


def projects_running_for(tx: Tx, owner: str) -> list[str]:
    """Return the projects in which a turn of this person's is running, on any host."""
    running = select(Session.project).join(Turn).join(Request, col(Request.id) == Turn.request_id)
    return tx.all(running.where(requests.LIVE, Request.owner == owner))
