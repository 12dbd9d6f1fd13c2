"""The query for all of a session's requests that have not ended."""

from sqlmodel import col, select

from storage.db.database import Tx
from storage.queries import forks, remaining_work, requests
from storage.states import State
from storage.tables import Fork, Request, Session


def in_session(tx: Tx, session: Session | None) -> list[Request]:
    """The session's running, stopping, paused, queued and pending requests, oldest first."""
    if not session:
        return []
    live = requests.live_turn(tx, session.id)
    ids = [left.request_id for left in remaining_work.of_session(tx, session.id)] + ([live.request_id] if live else [])
    ids += tx.all(select(Fork.request_id).where(Fork.session_id == session.id, forks.UNDECIDED))
    open_ = col(Request.id).in_(ids) | col(Request.state).in_([State.QUEUED, State.PAUSED]) | requests.STOPPING
    return tx.all(select(Request).where(Request.session_id == session.id, open_).order_by(*requests.IN_ORDER))
