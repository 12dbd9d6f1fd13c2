"""These queries read goals."""

from sqlalchemy import bindparam
from sqlmodel import col, select

from storage.db.database import Tx
from storage.db.tx import HERE
from storage.tables import Goal, Request, Session, Turn

OPEN = col(Goal.ended_at).is_(None)
CHECKED_TURNS = select(Goal.checking).where(OPEN, col(Goal.checking).is_not(None))
REQUESTS_BEING_CHECKED = select(Goal.request_id).where(OPEN, col(Goal.checking).is_not(None))

_BEING_CHECKED = select(Turn).join(Goal, col(Goal.checking) == Turn.id).where(OPEN, Goal.session_id == bindparam("id"))
_OUT_OF_DATE = (
    select(Goal.request_id)
    .join(Request, col(Request.id) == Goal.request_id)
    .join(Session, col(Session.id) == Goal.session_id)
    .where(OPEN, Goal.seen_state != Request.state, Session.host == HERE)
)


def open_of(tx: Tx, request_id: str) -> Goal | None:
    goal = tx.get(Goal, request_id)
    return goal if goal and goal.ended_at is None else None


def turn_being_checked(tx: Tx, session_id: int) -> Turn | None:
    return tx.first(_BEING_CHECKED, id=session_id)


def due_keys(tx: Tx) -> dict[str, float]:
    """Return the goals whose request has changed its state since the card was brought up to date."""
    return dict.fromkeys(tx.all(_OUT_OF_DATE), 0.0)
