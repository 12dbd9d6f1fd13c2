"""A request's status is its state, with the kinds of held and stopped work told apart.

The state stays `held` when the work is continued or closed, so the state alone does not say whether anyone must act.
"""

from enum import StrEnum, auto

import sqlalchemy as sa
from sqlalchemy.orm import aliased
from sqlmodel import col, select

from storage.db.database import Tx
from storage.states import RELEASED_BY, Reason, Release, State, WorkStatus
from storage.tables import Request, StoredDecision, Work


class Status(StrEnum):
    """A status is worked out, and never stored. The charts stack them in this order."""

    DONE = auto()
    PASSED_ON = auto()
    CONTINUED = auto()
    CLOSED = auto()
    DISMISSED = auto()
    STOPPED = auto()
    QUEUED = auto()
    RUNNING = auto()
    WILL_CONTINUE = auto()
    WAITING_INPUT = auto()
    PAUSED = auto()
    HELD = auto()
    INTERRUPTION_UNCONFIRMED = auto()
    UNVERIFIED = auto()
    FAILED = auto()


_STATES = {
    Status.CONTINUED: State.HELD,
    Status.CLOSED: State.HELD,
    Status.WILL_CONTINUE: State.HELD,
    Status.DISMISSED: State.STOPPED,
}
_CLOSING = [reason for reason, release in RELEASED_BY.items() if release is Release.CLOSED]

_child, _work, _decision = aliased(Request), aliased(Work), aliased(StoredDecision)
_HAS_CHILD = select(_child.id).where(_child.parent_id == Request.id).correlate(Request).exists()
_OF_HELD = sa.case(
    (col(_work.status) == WorkStatus.HELD, Status.HELD.value),
    (col(_work.status) != WorkStatus.CLOSED, Status.WILL_CONTINUE.value),
    (col(_work.reason).in_(_CLOSING), Status.CLOSED.value),  # An earlier child may have failed, and handed it back.
    (_HAS_CHILD, Status.CONTINUED.value),
    else_=Status.CLOSED.value,
)
_ITS_WORK = col(_work.request_id) == Request.id
_WAS_HELD = select(_decision.id).where(_decision.request_id == Request.id, _decision.reason != Reason.STOPPED).exists()
_WAS_DROPPED = select(_work.request_id).where(_ITS_WORK, _work.reason == Reason.STOPPED).exists()

STATUS = sa.case(
    (
        col(Request.state) == State.HELD,
        sa.func.coalesce(sa.select(_OF_HELD).where(_ITS_WORK).correlate(Request).scalar_subquery(), Status.HELD.value),
    ),
    ((col(Request.state) == State.STOPPED) & _WAS_DROPPED & _WAS_HELD, Status.DISMISSED.value),
    else_=sa.cast(Request.state, sa.String),
)
"""This gives the status of each request that a query selects."""


def state_of(status: Status) -> State:
    return _STATES.get(status) or State(status)


def of(tx: Tx, ids: list[str]) -> dict[str, Status]:
    found = tx.all(sa.select(col(Request.id), STATUS).where(col(Request.id).in_(ids)))
    return {key: Status(status) for key, status in found}
