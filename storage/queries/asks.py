"""These queries find the requests that were made with /ask, which never wait for the project's folder."""

import sqlalchemy as sa
from sqlalchemy import bindparam
from sqlmodel import col, select

from storage.db.database import Tx
from storage.queries import requests
from storage.states import WorkStatus
from storage.tables import Request, Turn, Work

# It is spelt as in the partial index, so that SQLite sees that the index applies.
_QUEUED = sa.text("is_ask AND state = 'queued'")
_FIRST = select(Request).where(_QUEUED, Request.session_id == bindparam("session")).order_by(*requests.IN_ORDER)
_SESSIONS = sa.union(
    select(Request.session_id).where(_QUEUED),
    select(Work.session_id)
    .join(Request, col(Request.id) == Work.request_id)
    .where(Work.status == WorkStatus.READY, Request.is_ask),
)


def first_queued(tx: Tx, session_id: int) -> Request | None:
    return tx.first(_FIRST, session=session_id)


def waiting_sessions(tx: Tx) -> list[int]:
    """Return the sessions in which one is queued, or is ready to go on after the provider has cut it off."""
    return tx.all(_SESSIONS)


def among(tx: Tx, turns: list[Turn]) -> list[Turn]:
    """Return those of the turns that are such a request's."""
    return [turn for turn in turns if not turn.writable and tx.get_one(Request, turn.request_id).is_ask]
