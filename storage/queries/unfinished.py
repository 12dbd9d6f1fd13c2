"""These queries find the requests that have not ended."""

import sqlalchemy as sa
from sqlalchemy import bindparam
from sqlmodel import col, select

from storage.db.database import Tx
from storage.queries import forks, goals, remaining_work, requests
from storage.states import MOVES, NoticeKind, State
from storage.tables import Fork, Notice, Request, Session, Turn, Work

_WAITING = sa.union_all(
    select(Request.id).where(requests.QUEUED, Request.owner == bindparam("owner")),
    select(Fork.request_id).where(
        forks.UNDECIDED,
        select(Request.id).where(Request.id == Fork.request_id, Request.owner == bindparam("owner")).exists(),
    ),
)


def in_session(tx: Tx, session: Session | None) -> list[Request]:
    """Return the session's running, stopping, paused, queued and pending requests, oldest first."""
    if not session:
        return []
    live = requests.live_turn(tx, session.id)
    ids = [work.request_id for work in remaining_work.of_session(tx, session.id)] + ([live.request_id] if live else [])
    ids += tx.all(select(Fork.request_id).where(Fork.session_id == session.id, forks.UNDECIDED))
    ids += [checked.request_id] if (checked := goals.turn_being_checked(tx, session.id)) else []
    open_ = col(Request.id).in_(ids) | col(Request.state).in_([State.QUEUED, State.PAUSED]) | requests.STOPPING
    return tx.all(select(Request).where(Request.session_id == session.id, open_).order_by(*requests.IN_ORDER))


def count_waiting(tx: Tx, owner: str) -> int:
    """Count this person's requests that are queued, or that wait for a fork."""
    return len(tx.all(_WAITING, owner=owner))


def any_in_chat(tx: Tx, owner: str, chat_id: str) -> bool:
    theirs = select(Request.id).join(Session).where(Request.owner == owner, Session.chat_id == chat_id)
    return tx.exists(theirs.where(col(Request.state).in_(list(MOVES))))


def on_other_hosts(tx: Tx, without: NoticeKind) -> list[tuple[Request, str]]:
    """Return the requests that need another host and have no notice of this kind, each with its host."""
    waiting = (
        select(Request.id)
        .where(requests.QUEUED)
        .union(
            select(Turn.request_id).where(requests.LIVE),
            select(Work.request_id).where(remaining_work.PENDING),
            select(Fork.request_id).where(forks.UNDECIDED),
            goals.REQUESTS_BEING_CHECKED,
        )
    )
    notified = select(Notice.id).where(Notice.request_id == Request.id, Notice.kind == without).exists()
    found = select(Request, Session.host).join(Session).where(col(Request.id).in_(waiting), ~notified)
    return tx.all(found.where(Session.host != tx.host))
