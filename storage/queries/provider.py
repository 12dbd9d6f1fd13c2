"""These queries read the outage of the model's provider, and the sessions that wait for its end."""

from sqlmodel import col, select

from storage.db.database import Tx
from storage.db.tx import HERE
from storage.queries import remaining_work, requests
from storage.states import WorkStatus
from storage.tables import ProviderOutage, ProviderWait, Request, Session, Work

_WAITS = select(ProviderWait).join(Session).where(Session.host == HERE)
_QUEUED = select(Request).join(Session).where(requests.QUEUED, Session.host == HERE).order_by(*requests.IN_ORDER)
_TO_CONTINUE = (
    select(Request)
    .join(Work, col(Work.request_id) == Request.id)
    .join(Session, col(Session.id) == Request.session_id)
    .where(remaining_work.PENDING, col(Work.keeps_place) | (col(Work.status) == WorkStatus.READY), Session.host == HERE)
)


def outage(tx: Tx, host: str | None = None) -> ProviderOutage | None:
    return tx.get(ProviderOutage, tx.host if host is None else host)


def waits(tx: Tx) -> dict[int, ProviderWait]:
    return {wait.session_id: wait for wait in tx.all(_WAITS)}


def is_awaited(tx: Tx) -> bool:
    return bool(outage(tx) or tx.exists(_WAITS))


def needing_a_turn(tx: Tx, host: str) -> dict[int, list[Request]]:
    """Return the requests on a host that wait only for a turn, by session, in the order in which they would go."""
    by_session: dict[int, list[Request]] = {}
    for request in (*tx.all(_TO_CONTINUE, here=host), *tx.all(_QUEUED, here=host)):
        by_session.setdefault(request.session_id, []).append(request)
    return by_session
