"""The scheduler reads the live turns of a host here, and the sessions that wait for a turn."""

from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import bindparam
from sqlmodel import col, select

from storage.db.database import Tx
from storage.db.tx import HERE
from storage.queries import catch_up_ranges, goals, remaining_work, requests
from storage.states import DeferredKind, State, WorkStatus
from storage.tables import CatchUpRange, DeferredCommand, Request, Runtime, Session, Turn, Work

_ON_HOST = (
    sa.select(col(Turn.session_id), col(Turn.folder), col(Turn.writable), col(Request.state), col(Request.owner))
    .add_columns(col(Runtime.agent))
    .join_from(Turn, Request)
    .join_from(Turn, Runtime)
    .where(col(Runtime.host) == bindparam("host"))
)
_LIVE = sa.union_all(_ON_HOST.where(requests.LIVE), _ON_HOST.where(col(Turn.id).in_(goals.CHECKED_TURNS)))
_EARLIER = requests.QUEUED & (sa.tuple_(*requests.IN_ORDER) < sa.tuple_(bindparam("sent_at"), bindparam("entry")))
_AHEAD = select(sa.func.count()).where(_EARLIER, Request.session_id == bindparam("session"))
_FIRST_IN_LINE = (
    sa.select(*requests.IN_ORDER, col(Request.session_id), col(Request.owner))
    .where(
        _EARLIER,
        ~col(Request.is_ask),
        select(Session.id)
        .where(
            Session.id == Request.session_id, Session.host == bindparam("host"), Session.project == bindparam("project")
        )
        .exists(),
    )
    .order_by(*requests.IN_ORDER)
    .limit(1)
)
_SESSIONS = sa.select(
    col(Session.id), col(Session.project), col(Session.agent), col(Session.chat_id), col(Session.topic)
)
_HEAD_OF_QUEUE = (
    select(Request.id)
    .where(requests.QUEUED, Request.session_id == Session.id)
    .order_by(*requests.IN_ORDER)
    .limit(1)
    .correlate(Session)
    .scalar_subquery()
)
# This gives one row for each session, however long its queue is.
_QUEUED = (
    _SESSIONS.add_columns(col(Request.not_before).label("at"))
    .join_from(Session, Request, col(Request.id) == _HEAD_OF_QUEUE)
    .where(
        col(Session.id).in_(select(Request.session_id).where(requests.QUEUED).correlate(None)),
        col(Session.host) == HERE,
        # A task sent straight after /model is meant for that model.
        col(Session.id).not_in(
            select(DeferredCommand.target).where(
                DeferredCommand.kind == DeferredKind.MODEL, col(DeferredCommand.done_at).is_(None)
            )
        ),
        col(Session.chat_id).not_in(select(CatchUpRange.chat_id).where(catch_up_ranges.BEING_READ)),
        col(Session.id).not_in(select(Work.session_id).where(remaining_work.HOLDS_UP_QUEUE)),
    )
    .order_by(*requests.IN_ORDER)
)
_READY = (
    _SESSIONS.add_columns(sa.literal(0.0).label("at"))
    .join_from(Session, Work)
    .where(col(Work.status) == WorkStatus.READY, col(Session.host) == HERE)
    .add_columns(col(Work.keeps_place))
    .order_by(col(Work.reported_at))
)
_STOPPING = select(Session.chat_id, Session.topic).join(Request).where(requests.STOPPING, Session.host == HERE)


class LiveTurn(NamedTuple):
    session_id: int
    folder: str
    writable: bool
    state: State
    """This is the state of its request."""
    owner: str
    agent: str


class QueuedRequest(NamedTuple):
    """These sort in the order of the queue."""

    sent_at: float
    entry_id: int
    session_id: int
    owner: str


class WaitingSession(NamedTuple):
    id: int
    project: str
    agent: str
    chat_id: str
    topic: str
    not_before: float
    keeps_place: bool = False


def live_turns(tx: Tx, host: str) -> list[LiveTurn]:
    """A turn whose check is still to end counts as live, since the check takes its slot and its folder."""
    return [LiveTurn(*row) for row in tx.all(_LIVE, host=host)]


def folder_is_taken(tx: Tx, session_id: int) -> bool:
    """Say whether another session's turn has the folder of this session's project."""
    own = tx.get_one(Session, session_id)
    writers = ((it.folder, tx.get_one(Session, it.session_id)) for it in live_turns(tx, own.host) if it.writable)
    return any(
        other.project == own.project and folder != other.worktree for folder, other in writers if other is not own
    )


def count_ahead(tx: Tx, request: Request) -> int:
    """Count the requests that are queued before this one in its session."""
    return tx.all(_AHEAD, session=request.session_id, sent_at=request.sent_at, entry=request.entry_id)[0]


def first_before(tx: Tx, request: Request, host: str, project: str) -> QueuedRequest | None:
    """Return the oldest request that waits for this project's folder on this host, if it is older than `request`."""
    rows = tx.all(_FIRST_IN_LINE, host=host, project=project, sent_at=request.sent_at, entry=request.entry_id)
    return QueuedRequest(*rows[0]) if rows else None


def with_queued_requests(tx: Tx) -> list[WaitingSession]:
    """Return this host's sessions that have a queue, in the order of their first requests.

    A session is left out while a /model for it is pending, while its chat is being caught up on, and while work that
    goes before its queue is being planned.
    """
    return [WaitingSession(*row) for row in tx.all(_QUEUED)]


def with_ready_work(tx: Tx) -> list[WaitingSession]:
    """Return this host's sessions that have work to continue, oldest work first."""
    return [WaitingSession(*row) for row in tx.all(_READY)]


def places_stopping(tx: Tx) -> set[tuple[str, str]]:
    """Return each chat and topic in which this host has an interrupt to confirm."""
    return set(tx.all(_STOPPING))
