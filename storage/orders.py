"""What a person's message does to a session. Each function is the effect of one inbox entry."""

import time
from collections.abc import Sequence

from sqlmodel import col, select

from storage import journal, notices, requests, runtimes, sessions, stops, terminals, usage, work
from storage.database import Tx
from storage.states import Halt, NoticeKind, State, WorkStatus
from storage.tables import Request, Session, Work
from storage.values import Ask, Origin

MAX_QUEUED = 50  # for each person in each session


def admit(tx: Tx, origin: Origin, ask: Ask, granted: Sequence[str], left_out: Sequence[str]) -> None:
    if requests.recalled(tx, origin.message_id):  # Lark may deliver a recall ahead of its message
        return
    session = sessions.open_at(tx, origin) or sessions.create(tx, origin, granted[0])
    if session.project not in granted:
        notices.answer(tx, origin, NoticeKind.OTHER_PROJECT, project=session.project, yours=granted[0])
    elif sum(request.owner == origin.sender for request in requests.queued(tx, session.id)) >= MAX_QUEUED:
        notices.answer(tx, origin, NoticeKind.QUEUE_FULL, limit=MAX_QUEUED)
    else:
        request = requests.create(tx, origin, session.id, ask)
        if left_out:
            notices.tell(tx, request, NoticeKind.LEFT_OUT, kinds=left_out)
        if code := runtimes.unproven(tx):
            notices.tell(tx, request, NoticeKind.RUNTIME_UNPROVEN, code=code)
        elif sessions.in_doubt(tx, session):
            notices.tell(tx, request, NoticeKind.QUEUED_BEHIND_DOUBT)


def turn_away(tx: Tx, origin: Origin, project: str, stopping: bool) -> None:
    """Refuse a person who has no grant. One whose grant was taken back can still stop what they started."""
    if stopping and any(request.owner == origin.sender for request in _unfinished(tx, sessions.open_at(tx, origin))):
        stop(tx, origin, everyone=False)
    else:
        notices.refuse(tx, origin, project)


def recall(tx: Tx, message_id: str) -> None:
    """Cancel the message's request if it is waiting, and have the planner close whatever work it left."""
    request = tx.get(Request, message_id)
    if request and request.state in (State.QUEUED, State.PAUSED) and not request.parent_id:
        stops.ask(tx, request, by=message_id)
    for left in tx.exec(select(Work).join(Request).where(Request.source_id == message_id, work.OPEN)).all():
        work.reconsider(tx, left)


def stop(tx: Tx, origin: Origin, everyone: bool) -> None:
    session = sessions.open_at(tx, origin)
    targets = [request for request in _unfinished(tx, session) if everyone or request.owner == origin.sender]
    if not session or not targets:
        notices.answer(
            tx, origin, NoticeKind.STILL_STOPPING if sessions.left_stopping(tx, origin) else NoticeKind.NOTHING_TO_STOP
        )
        return
    if any(stops.may_be_running(request) for request in targets):
        notices.answer(tx, origin, NoticeKind.STOPPING)
    _stop_all(tx, origin, session, targets)


def pause(tx: Tx, origin: Origin) -> None:
    session = sessions.open_at(tx, origin)
    live = requests.live_turn(tx, session.id) if session else None
    request = tx.lock(Request, live.request_id) if live else None
    if not live or not request or request.owner != origin.sender or request.halt is Halt.STOP:
        notices.answer(tx, origin, NoticeKind.NOTHING_TO_PAUSE)
        return
    if request.state is State.INTERRUPTION_UNCONFIRMED:
        notices.answer(tx, origin, NoticeKind.PAUSE_UNCONFIRMED, request_text=requests.ask_of(tx, request).excerpt)
    else:
        notices.answer(tx, origin, NoticeKind.PAUSING)
    stops.pause(tx, live, Halt.PAUSE, by=origin.message_id)


def resume(tx: Tx, origin: Origin, number: int | None) -> None:
    mine = [
        request
        for request in _unfinished(tx, sessions.open_at(tx, origin))
        if request.owner == origin.sender
        and request.halt not in (None, Halt.STOP)
        and (request.state is State.PAUSED or request.stopping_since is not None)
    ]
    if request := _choose(tx, origin, mine, number, NoticeKind.NOTHING_TO_RESUME, NoticeKind.WHICH_TO_RESUME):
        stops.resume(tx, request, by=origin.message_id)


def start_afresh(tx: Tx, origin: Origin, admin: bool) -> None:
    session = sessions.open_at(tx, origin)
    unfinished = _unfinished(tx, session)
    if not admin and any(request.owner != origin.sender for request in unfinished):
        notices.answer(tx, origin, NoticeKind.NEEDS_ADMIN)
        return
    notices.answer(tx, origin, NoticeKind.NEW_SESSION, terminals=len(terminals.at(tx, origin)))
    if not session:
        return
    session.closed_at = time.time()
    journal.record(tx, "session_closed", None, session=session.id, by=origin.message_id)
    _stop_all(tx, origin, session, [request for request in unfinished if not work.of_request(tx, request.id)])
    for left in work.of_session(tx, session.id):
        work.reconsider(tx, left)


def carry_on(tx: Tx, origin: Origin, number: int | None) -> None:
    """Make the sender's held or pending work a new request of theirs. `number` chooses among several."""
    session = sessions.open_at(tx, origin)
    if session and sessions.stopping(tx, session):
        notices.answer(tx, origin, NoticeKind.STILL_STOPPING)
        return
    if code := runtimes.unproven(tx):
        notices.answer(tx, origin, NoticeKind.RUNTIME_UNPROVEN, code=code)
        return
    held = {left.request_id: left for left in work.of_session(tx, session.id)} if session else {}
    mine = [request for key in held if (request := tx.lock(Request, key)).owner == origin.sender]
    parent = _choose(tx, origin, mine, number, NoticeKind.NOTHING_TO_CONTINUE, NoticeKind.WHICH_TO_CONTINUE)
    if parent and (left := work.claim(tx, held[parent.id])):
        work.close(tx, parent, left, "handed_over")
        requests.move(tx, parent, State.HELD)
        requests.create(tx, origin, parent.session_id, requests.ask_of(tx, parent), parent)


def status(tx: Tx, origin: Origin, project: str) -> None:
    session = sessions.open_at(tx, origin)
    lines = [
        _standing(tx, request, origin.sender)
        for request in [*sessions.left_stopping(tx, origin), *_unfinished(tx, session)]
    ]
    last = None
    if session and not lines:
        newest = select(Request).where(Request.session_id == session.id).order_by(col(Request.entry_id).desc())
        last = _standing(tx, tx.exec(newest.limit(1)).one(), origin.sender)
    notices.answer(
        tx,
        origin,
        NoticeKind.STATUS,
        project=session.project if session else project,
        requests=lines,
        last=last,
        usage=usage.of_owner(tx, origin.sender),
        unproven=runtimes.unproven(tx),
    )


def _standing(tx: Tx, request: Request, reader: str) -> dict[str, object]:
    left = work.of_request(tx, request.id)
    stage: str = request.state
    if request.stopping_since is not None and request.state is not State.INTERRUPTION_UNCONFIRMED:
        stage = "stopping" if request.halt is Halt.STOP else "pausing"
    elif left and left.status is not WorkStatus.HELD:
        stage = "pending"
    return {
        "text": requests.ask_of(tx, request).excerpt,
        "stage": stage,
        "reason": left.reason if left else None,
        "usage": usage.of(requests.turns_of(tx, request.id)) if request.owner == reader else None,
    }


def _choose(
    tx: Tx, origin: Origin, among: list[Request], number: int | None, nothing: NoticeKind, which: NoticeKind
) -> Request | None:
    """The one that a command means. If that is not clear, the sender is told so."""
    if not among:
        notices.answer(tx, origin, nothing)
    elif (number is None and len(among) > 1) or (number is not None and not 1 <= number <= len(among)):
        notices.answer(tx, origin, which, requests=[requests.ask_of(tx, request).excerpt for request in among])
    else:
        return among[(number or 1) - 1]
    return None


def _unfinished(tx: Tx, session: Session | None) -> list[Request]:
    """The session's running, stopping, paused, queued and pending requests, oldest first."""
    if not session:
        return []
    live = requests.live_turn(tx, session.id)
    ids = [left.request_id for left in work.of_session(tx, session.id)] + ([live.request_id] if live else [])
    unfinished = col(Request.id).in_(ids) | col(Request.state).in_([State.QUEUED, State.PAUSED]) | requests.STOPPING
    return list(
        tx.exec(select(Request).where(Request.session_id == session.id, unfinished).order_by(col(Request.entry_id)))
    )


def _stop_all(tx: Tx, origin: Origin, session: Session, targets: list[Request]) -> None:
    for request in targets:
        stops.ask(tx, request, by=origin.message_id)
    stops.tell_if_complete(tx, session.id, origin.message_id)
