"""Stopping a request: asked for in one transaction, and confirmed in another once nothing of it runs."""

import time
from dataclasses import dataclass

from sqlmodel import col, select

from storage import journal, notices, requests, work
from storage.database import Topic, Tx
from storage.states import NoticeKind, State
from storage.tables import Request, Session, Turn


@dataclass(frozen=True)
class Stop:
    session: Session
    turns: list[Turn]
    session_running: bool


def ask(tx: Tx, request: Request, by: str) -> None:
    """Stop a request because of message `by`. One that has not started is stopped then and there."""
    if request.stopping_since is not None:
        return
    request.stopped_by = by
    journal.record(tx, "stop_asked", request.id, by=by)
    if request.state is State.QUEUED:
        requests.move(tx, request, State.STOPPED)
        return
    request.stopping_since = time.time()
    if left := work.of_request(tx, request.id):
        work.reconsider(tx, left)
    tx.wake(Topic.STOPS)


def agenda(tx: Tx) -> dict[str, float]:
    """The stops to carry out. Open work is first closed by the planner, which puts the reason on record."""
    stopping = tx.exec(select(Request.id).where(requests.STOPPING)).all()
    return {request_id: 0.0 for request_id in stopping if not work.of_request(tx, request_id)}


def outstanding(tx: Tx, request_id: str) -> Stop | None:
    request = tx.get_one(Request, request_id)
    if request.stopping_since is None:
        return None
    session = tx.get_one(Session, request.session_id)
    return Stop(session, requests.turns_of(tx, request_id), requests.live_turn(tx, session.id) is not None)


def doubt(tx: Tx, request_id: str) -> None:
    request = tx.lock(Request, request_id)
    if request.stopping_since is not None and request.state is not State.INTERRUPTION_UNCONFIRMED:
        requests.move(tx, request, State.INTERRUPTION_UNCONFIRMED)
        excerpt = requests.ask_of(tx, request).excerpt
        notices.tell(tx, request, NoticeKind.STOP_UNCONFIRMED, reply_to=request.stopped_by, request_text=excerpt)


def confirm(tx: Tx, request_id: str) -> None:
    request = tx.lock(Request, request_id)
    if request.stopping_since is None:
        return
    request.stopping_since = None
    requests.move(tx, request, State.STOPPED)
    assert request.stopped_by
    tell_if_complete(tx, request.session_id, request.stopped_by)
    work.nudge_chat(tx, tx.get_one(Session, request.session_id).chat_id)
    tx.wake(Topic.TURNS)


def tell_if_complete(tx: Tx, session_id: int, by: str) -> None:
    """Say "stopped", once, when all that message `by` stopped is confirmed."""
    asked = select(Request).where(Request.session_id == session_id, Request.stopped_by == by)
    stopped = tx.exec(asked.order_by(col(Request.entry_id))).all()
    if stopped and all(request.state is State.STOPPED for request in stopped):
        names = [requests.ask_of(tx, request).excerpt for request in stopped]
        notices.tell(tx, stopped[0], NoticeKind.STOPPED, reply_to=by, requests=names)
