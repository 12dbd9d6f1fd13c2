"""These queries read the outage of an agent's provider, and the sessions that wait for its end."""

from sqlalchemy import bindparam
from sqlmodel import col, select

from storage.db.database import Tx
from storage.db.tx import HERE
from storage.queries import remaining_work, requests
from storage.states import WorkStatus
from storage.tables import ProviderOutage, ProviderWait, Request, Session, Work

_SERVED = (col(Session.host) == HERE) & (col(Session.agent) == bindparam("agent"))
_WAITS = select(ProviderWait).join(Session).where(_SERVED)
_OUTAGES = select(ProviderOutage).where(ProviderOutage.host == HERE)
_QUEUED = select(Request).join(Session).where(requests.QUEUED, _SERVED).order_by(*requests.IN_ORDER)
_TO_CONTINUE = (
    select(Request)
    .join(Work, col(Work.request_id) == Request.id)
    .join(Session, col(Session.id) == Request.session_id)
    .where(remaining_work.PENDING, col(Work.keeps_place) | (col(Work.status) == WorkStatus.READY), _SERVED)
)


def outage(tx: Tx, agent: str, host: str | None = None) -> ProviderOutage | None:
    return tx.get(ProviderOutage, (tx.host if host is None else host, agent))


def outages(tx: Tx) -> dict[str, ProviderOutage]:
    """Return this host's outages, by agent."""
    return {it.agent: it for it in tx.all(_OUTAGES)}


def waits(tx: Tx, agent: str) -> dict[int, ProviderWait]:
    return {wait.session_id: wait for wait in tx.all(_WAITS, agent=agent)}


def is_awaited(tx: Tx, agent: str) -> bool:
    return bool(outage(tx, agent) or tx.exists(_WAITS, agent=agent))


def needing_a_turn(tx: Tx, agent: str, host: str) -> dict[int, list[Request]]:
    """Return an agent's requests on a host that wait only for a turn, by session, in the order that they would go."""
    by_session: dict[int, list[Request]] = {}
    for request in (*tx.all(_TO_CONTINUE, here=host, agent=agent), *tx.all(_QUEUED, here=host, agent=agent)):
        by_session.setdefault(request.session_id, []).append(request)
    return by_session
