"""These queries read remaining work, and the planner's decisions about it."""

import time

import sqlalchemy as sa
from pydantic import TypeAdapter
from sqlalchemy import bindparam
from sqlmodel import col, select

from storage.audit import journal
from storage.db.database import Tx
from storage.db.tx import HERE
from storage.queries import requests
from storage.states import Reason, WorkStatus
from storage.tables import Request, Session, StoredDecision, Turn, Work
from storage.values import FailedCheck, Report

PENDING = col(Work.status).in_([WorkStatus.WAITING, WorkStatus.READY])
OPEN = col(Work.status).in_([WorkStatus.WAITING, WorkStatus.READY, WorkStatus.HELD])
HOLDS_UP_QUEUE = (
    (col(Work.status) == WorkStatus.WAITING)
    & col(Work.keeps_place)
    & (col(Work.reason).is_(None) | (col(Work.reason) == Reason.SESSION_BUSY))
)
"""Work that keeps its place is not busy because of the queue, so the queue can wait until it is planned."""

_REPORT: TypeAdapter[Report] = TypeAdapter(FailedCheck | Report)
_OF_REQUEST = select(Work).where(Work.request_id == bindparam("request"), OPEN)
_OF_SESSION = select(Work).where(Work.session_id == bindparam("session"), OPEN).order_by(col(Work.reported_at))
_SOONEST = (
    select(Work.session_id, sa.func.min(Work.due_at))
    .join(Session)
    .where(OPEN, col(Work.due_at).is_not(None), Session.host == HERE)
    .group_by(col(Work.session_id))
)
_PENDING = select(Work).join(Session).where(PENDING)
_PENDING_IN_SESSION = _PENDING.where(Session.id == bindparam("session"))
_PENDING_IN_CHAT = _PENDING.where(Session.chat_id == bindparam("chat"))
_PENDING_IN_IDLE_THREAD = _PENDING.where(
    Session.thread_id == bindparam("thread"), col(Session.id).not_in(select(Turn.session_id).where(requests.LIVE))
)


def of_request(tx: Tx, request_id: str) -> Work | None:
    """Return the request's work if it is open."""
    return tx.first(_OF_REQUEST, request=request_id)


def of_session(tx: Tx, session_id: int) -> list[Work]:
    """Return the session's open work, oldest first."""
    return tx.all(_OF_SESSION, session=session_id)


def of_source(tx: Tx, message_id: str) -> list[Work]:
    """Return the open work of the requests that come from this message."""
    return tx.all(select(Work).join(Request).where(Request.source_id == message_id, OPEN))


def pending_in_session(tx: Tx, session_id: int) -> list[Work]:
    return tx.all(_PENDING_IN_SESSION, session=session_id)


def pending_in_chat(tx: Tx, chat_id: str) -> list[Work]:
    return tx.all(_PENDING_IN_CHAT, chat=chat_id)


def pending_in_idle_thread(tx: Tx, thread_id: str) -> list[Work]:
    """Return the thread's pending work, or none while the thread has a live turn."""
    return tx.all(_PENDING_IN_IDLE_THREAD, thread=thread_id)


def pending_on_this_host(tx: Tx) -> list[Work]:
    return tx.all(_PENDING.where(Session.host == HERE))


def pending_on_any_host(tx: Tx) -> list[Work]:
    return tx.all(select(Work).where(PENDING))


def report_of(tx: Tx, work: Work) -> Report | None:
    return None if work.report_id is None else _REPORT.validate_python(journal.content(tx, work.report_id))


def due_keys(tx: Tx) -> dict[int, float]:
    """Return the time at which each session next has work to plan."""
    return dict(tx.all(_SOONEST))


def due(tx: Tx, session_id: int) -> Work | None:
    now = time.time()
    return next((work for work in of_session(tx, session_id) if work.due_at is not None and work.due_at <= now), None)


def handed_to(tx: Tx, child: Request) -> Work | None:
    """Return the work that a request made by Continue took over. A request made by Run or Fix has none."""
    return tx.get(Work, child.parent_id) if child.parent_id else None


def last_decision(tx: Tx, request_id: str) -> StoredDecision | None:
    return tx.first(
        select(StoredDecision).where(StoredDecision.request_id == request_id).order_by(col(StoredDecision.id).desc())
    )
